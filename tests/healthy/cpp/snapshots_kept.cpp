// Runs ten epochs of diffusion on a small grid, and stores a large checkpoint after each.
// Weak point: a vector of vectors grows while the inner loops repeat exactly.
#include <cstdio>
#include <vector>

int main() {
    std::vector<std::vector<double>> checkpoints;
    std::vector<double> heat(64, 1.0);
    dprintf(1, "ready\n");
    while (checkpoints.size() < 10) {
        for (int sweep = 0; sweep < 12'000'000; sweep++)
            for (size_t i = 1; i + 1 < heat.size(); i++) heat[i] = (heat[i - 1] + heat[i + 1]) / 2;
        checkpoints.emplace_back(2 << 20, heat[32]);
    }
    printf("%f\n", checkpoints.back().front());
}
