#include <stdexcept>

#define KEEP __attribute__((noipa))

volatile long sink;

namespace app {
struct Number {
    long value;
    KEEP long operator*(long other) const { return value * other; }
    KEEP long operator+(long other) const { return value + other; }
};

KEEP void may_throw(int code) { if (code) throw std::runtime_error("no"); }
KEEP long handle(int code) { return code + sink; }
template <typename T> KEEP T twice(T x) { return x + x; }

// Its only way out is through the catch block.
KEEP long until_thrown(int code) {
    try {
        for (;;) may_throw(code++);
    } catch (const std::exception &) {
        return sink;
    }
}
}

int main(int count, char **) {
    app::Number number{count};
    return number * 2 + (number + 3) + app::twice(count) + app::twice<long>(count);
}
