"""A worker holds a client's request until its supervisor sends SIGUSR1, and then answers.

Weak point: it looks like a managed server's worker, which is thought never to wait for that signal.
"""

import os
import signal
import socket
import time

released = False


def release(_number: int, _frame: object) -> None:
    global released
    released = True


signal.signal(signal.SIGUSR1, release)
listener = socket.create_server(("127.0.0.1", 0))
worker = os.fork()
if worker == 0:
    connection, _ = listener.accept()
    connection.recv(64)
    print("ready", flush=True)
    while not released:
        pass
    connection.sendall(b"ok")
else:
    with socket.create_connection(listener.getsockname()) as client:
        client.sendall(b"GET /\n")
        time.sleep(30)
        os.kill(worker, signal.SIGUSR1)
        assert client.recv(2) == b"ok"
    os.wait()
