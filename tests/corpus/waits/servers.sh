#!/usr/bin/env bash
# Functions for the programs in cases.toml. Each server listens on loopback or in the current folder.

free_port() {
    python3 -c "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])"
}

await_port() {
    until (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
        kill -0 $!
        sleep 0.1
    done
}

request() {
    python3 -c "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:$port/$1').read()"
}

# Takes settings for the main context, and for the server.
start_nginx() {
    port=$(free_port)
    seq 100000 >page
    cat >nginx.conf <<CONFIGURATION
daemon off; pid nginx.pid; worker_processes 2; $1
events { accept_mutex on; }
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:$port; root .; $2 }
}
CONFIGURATION
    nginx -p "$PWD" -c nginx.conf -e stderr &
    await_port
    request page
}

start_postgres() {
    port=$(free_port)
    local as=() tools
    tools=$(dirname "$(command -v initdb)")
    mkdir data
    # It refuses to run as root.
    if [ "$EUID" = 0 ]; then
        chown nobody data
        as=(setpriv --reuid nobody --regid nogroup --clear-groups)
    fi
    "${as[@]}" "$tools/initdb" --no-sync --auth trust --username test --locale C data >/dev/null
    "${as[@]}" "$tools/postgres" -D data -h 127.0.0.1 -p "$port" -k '' -c dynamic_shared_memory_type=mmap &
    export PGHOST=127.0.0.1 PGPORT=$port PGUSER=test PGDATABASE=postgres
    until pg_isready --quiet; do
        kill -0 $!
        sleep 0.1
    done
    # A server that is killed would leave its System V segment behind.
    ipcrm --shmem-id "$(awk 'NR == 7 { print $2 }' data/postmaster.pid)"
}

start_redis() {
    port=$(free_port)
    # The server and the checker are one program, whose name chooses the role.
    (exec -a redis-server redis-check-rdb --bind 127.0.0.1 --port "$port" --save '' "$@") &
    await_port
}

start_gunicorn() {
    port=$(free_port)
    cat >app.py <<'APPLICATION'
import threading, time
lock = threading.Lock()
def application(request, respond):
    with lock:
        time.sleep(100 if "slow" in request["PATH_INFO"] else 0)
    respond("200 OK", [])
    return [b"done"]
APPLICATION
    python3 -m gunicorn --bind "127.0.0.1:$port" --timeout 200 "$@" app &
    await_port
    request page
}

start_php_fpm() {
    port=$(free_port)
    printf '%s\n' '[global]' "error_log = $PWD/log" '[www]' "listen = 127.0.0.1:$port" "pm = $1" 'pm.max_children = 3' >fpm.conf
    php-fpm8.2 --nodaemonize --allow-to-run-as-root --fpm-config fpm.conf &
    await_port
}

# Runs a command on a terminal of its own, whose keyboard is this shell's input.
on_terminal() {
    script --quiet --command "$1" /dev/null <&0 &
}
