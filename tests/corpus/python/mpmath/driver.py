from harness import run
from mpmath import libmp, mp


def functions(size: int) -> object:
    mp.dps = 100 * size
    x = mp.mpf(7) / 3
    return mp.exp(x) + mp.log(x) + mp.atan(x) + mp.sin(x) + mp.cbrt(x) + mp.agm(1, x) + mp.euler + x**77


def bernoulli(size: int) -> object:
    mp.dps = 15 * size
    return mp.bernoulli(20 * size) + mp.zeta(3) + mp.psi(0, 2.5) + mp.psi(2, 2.5) + mp.gamma(2.3) + mp.catalan


def primes(size: int) -> int:
    found = sum(libmp.isprime(number) for number in range(10**12 + 1, 10**12 + 40 * size, 2))
    return found + libmp.gcd(libmp.ifib(300), libmp.ifac(60)) + libmp.isqrt(7**900)


run(functions, bernoulli, primes)
