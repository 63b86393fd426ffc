"""Reverses a list until a timer thread raises KeyboardInterrupt in the main thread.

Weak point: the loop's own code tests nothing, and SIGINT's handler is not counted.
"""

import _thread
import signal
import threading

signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(30, _thread.interrupt_main).start()
cards = list(range(52))
print("ready", flush=True)
try:
    while True:
        cards = [cards[-1 - index] for index in range(52)]
except KeyboardInterrupt:
    print(cards[0])
