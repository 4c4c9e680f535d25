// throws [ROUNDS [WORDS]]: each round throws through destructors, rethrows, and fills a map.
/* flags: -static-libstdc++ -static-libgcc */
#include "spin.h"

#include <map>
#include <stdexcept>
#include <string>

static volatile int sink;

struct Guard {
    FRAME ~Guard()
    {
        sink = sink + 1;
    }
};

FRAME static void descend(int depth)
{
    Guard guard;
    std::string text(40, 'x');
    if (depth == 0)
        throw std::runtime_error(text);
    if (depth > 0)
        descend(depth - 1);
}

FRAME static void rethrow(int depth)
{
    try {
        descend(depth);
    } catch (...) {
        throw;
    }
}

FRAME int main(int argc, char **argv)
{
    std::map<std::string, int> seen;
    int rounds = argc > 1 ? std::stoi(argv[1]) : 1;
    int words = argc > 2 ? std::stoi(argv[2]) : 100;
    for (int round = 0; round < rounds; round++) {
        try {
            rethrow(1 + round % 3);
        } catch (const std::exception &error) {
            seen[error.what() + std::to_string(round % 50)]++;
        }
        for (int i = 0; i < words; i++)
            seen[std::to_string(i * (round + 1) % 300)]++;
    }
    return seen.empty();
}
