#include "harness.h"
#include "tommath.h"

static void must(mp_err error) {
    assert(error == MP_OKAY);
}

static mp_int power(unsigned base, size_t exponent) {
    mp_int number;
    must(mp_init_u32(&number, base));
    must(mp_expt_u32(&number, exponent, &number));
    return number;
}

static size_t digits(size_t size) {
    mp_int number = power(7, 100 * size);
    must(mp_sqrt(&number, &number));
    char *text = malloc(100 * size);
    size_t length;
    must(mp_to_radix(&number, text, 100 * size, &length, 10));
    free(text);
    mp_clear(&number);
    return length;
}

static size_t divisors(size_t size) {
    mp_int a = power(10, 30 * size), b = power(7, 40 * size), result = power(1, 1);
    int symbol;
    must(mp_gcd(&a, &b, &result));
    must(mp_invmod(&a, &b, &result));
    must(mp_kronecker(&a, &b, &symbol));
    must(mp_root_u32(&b, 3, &result));
    mp_clear_multi(&a, &b, &result, NULL);
    return symbol + 1;
}

static size_t powers(size_t size) {
    mp_int base = power(3, 50 * size), exponent = power(5, 20 * size), modulus = power(7, 40 * size);
    must(mp_exptmod(&base, &exponent, &modulus, &base));
    size_t bits = mp_count_bits(&base);
    mp_clear_multi(&base, &exponent, &modulus, NULL);
    return bits;
}

int main(int count, char **arguments) {
    const struct job jobs[] = {{"digits", digits}, {"divisors", divisors}, {"powers", powers}};
    return count != 4 || run(arguments, jobs);
}
