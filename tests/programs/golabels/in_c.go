package main

// static void work(void) { for (int i = 0; i < 1000000; i++) __asm__ volatile(""); }
import "C"

func work() { C.work() }
