// Looks for the best rational approximation of the golden ratio, keeping the least error with std::min.
// Weak point: the minimum has no branch, and improves ever more rarely.
#include <algorithm>
#include <cstdint>
#include <cstdio>

int main() {
    const uint64_t golden_fraction = 0x9e3779b97f4a7c15;
    uint64_t multiple = 0;
    double least = 1;
    dprintf(1, "ready\n");
    while (least > 4e-11) {
        multiple += golden_fraction;
        least = std::min(least, static_cast<double>(static_cast<int64_t>(multiple >> 11)) * 0x1p-53);
    }
    printf("%g\n", least);
}
