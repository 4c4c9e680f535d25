"""A pretend web shop, for the guide. Usage: python3 shop.py [REQUESTS]."""

import json
import sys
import time

CATALOG = [(f"sku-{number}", number % 97) for number in range(20000)]


def find_price(sku: str) -> int:
    for name, price in CATALOG:
        if name == sku:
            return price
    return 0


def render(prices: list[int]) -> str:
    return json.dumps([prices] * 400)


def charge_card() -> None:
    time.sleep(0.02)  # the bank's answer


def handle_request(number: int) -> None:
    prices = []
    for line in range(20):
        sku = f"sku-{(number * 131 + line * 977) % len(CATALOG)}"
        prices.append(find_price(sku))
    render(prices)
    charge_card()


def rebuild_index() -> None:
    for _ in range(60):
        sorted(CATALOG, key=str)


next_rebuild = time.monotonic() + 2
for request in range(int(sys.argv[1]) if sys.argv[1:] else sys.maxsize):
    handle_request(request)
    if time.monotonic() > next_rebuild:
        rebuild_index()
        next_rebuild += 60
