"""Finds a lost eight-digit code by comparing candidates in constant time.

Weak point: the candidates come from an iterator in C, and the comparison has no branch.
"""

import hmac
import itertools

code = bytes([9, 8, 7, 6, 5, 4, 3, 2])
print("ready", flush=True)
for digits in itertools.product(range(10), repeat=8):
    if hmac.compare_digest(bytes(digits), code):
        print(digits)
        break
