// Enumerates the subsets of 33 items in Gray-code order, until it meets the set that it wants.
// Weak point: the state is a bit mask, and the test sees only whether a population count is zero.
#include <bitset>
#include <cstdint>
#include <cstdio>

int main() {
    const std::bitset<33> wanted(0x1'8000'1234);
    uint64_t index = 0;
    volatile bool differs = true;
    dprintf(1, "ready\n");
    while (differs) {
        index++;
        differs = (std::bitset<33>(index ^ index >> 1) ^ wanted).count();
    }
    printf("subset number %lu\n", index);
}
