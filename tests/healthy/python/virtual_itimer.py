"""Times a regular expression until a virtual timer's handler raises an exception.

Weak point: the loop is `while True`, and the timer counts CPU time.
"""

import re
import signal


def expire(_number: int, _frame: object) -> None:
    raise TimeoutError


signal.signal(signal.SIGVTALRM, expire)
signal.setitimer(signal.ITIMER_VIRTUAL, 25)
address = re.compile(r"(\w+)@(\w+)\.org")
matches = 0
print("ready", flush=True)
try:
    while True:
        matches += bool(address.search("write to ada@example.org today"))
except TimeoutError:
    print(matches)
