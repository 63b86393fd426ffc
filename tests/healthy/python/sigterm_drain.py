"""A worker process renders a template until its parent terminates it, and then exits cleanly.

Weak point: its only way out is a handler of SIGTERM, and it has no thread, timer or child.
"""

import multiprocessing
import signal
import string
import time


def work() -> None:
    requests_to_stop = []
    signal.signal(signal.SIGTERM, lambda number, _frame: requests_to_stop.append(number))
    letter = string.Template("Dear $name, your order has been sent.")
    print("ready", flush=True)
    while not requests_to_stop:
        letter.substitute(name="Ada")


if __name__ == "__main__":
    worker = multiprocessing.Process(target=work)
    worker.start()
    time.sleep(30)
    worker.terminate()
    worker.join()
    assert worker.exitcode == 0
