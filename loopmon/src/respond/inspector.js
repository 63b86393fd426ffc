// Node's inspector runs this on top of the stuck script. It gives the reason why ending that script is unsafe, or "".
//
// Ending a script skips its `finally` blocks. Node aborts if that leaves its stack of async contexts unbalanced, so
// only the contexts that are known to survive it are allowed.
(() => {
  const KEY = Symbol.for("loopmon");
  const LONGEST_OPEN_MS = 10000;
  const ONLY_WAITER_MS = 5000;
  const ANY_WAITER_MS = 30000;
  const { executionAsyncId, executionAsyncResource } = require("async_hooks");
  const { setTimeout, clearTimeout, setImmediate } = require("timers");

  // In case loopmon is killed meanwhile.
  const closing = setTimeout(() => process._debugEnd(), LONGEST_OPEN_MS).unref();
  let onceEnded;
  process[KEY] = (wasEnded) => {
    delete process[KEY];
    clearTimeout(closing);
    if (wasEnded) onceEnded();
    // SIGUSR1 also leaves the event loop a note to open the inspector, which it may not have come to yet.
    setImmediate(() => setImmediate(() => KEY in process || process._debugEnd()));
  };

  const resource = executionAsyncResource();
  const kind = resource.constructor?.name;
  const isHandler = kind === "HTTPServerAsyncResource";
  if (!isHandler && kind !== "FSReqCallback") {
    if (Object.getOwnPropertySymbols(Promise.resolve()).length > 0) {
      return "it uses async hooks, with which Node aborts if such a callback is ended";
    }
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = Infinity;
    const isUnderTimers = /processTimers|processImmediate/.test(new Error().stack);
    Error.stackTraceLimit = stackTraceLimit;
    const isTick = kind === "Object" && "callback" in resource && !isUnderTimers;
    if (executionAsyncId() !== 0 && !isTick) {
      return "it is in a timer's callback or a context of its own, and Node aborts if that is ended";
    }
  }

  // The stuck request is one of those that have no answer yet. Outside its handler, only time tells which.
  const sockets = isHandler ? [resource.socket] : process._getActiveHandles();
  const isUnanswered = (response) => response?.writeHead && !response.headersSent;
  const waiting = sockets.map((socket) => socket._httpMessage).filter(isUnanswered);
  const fail = () => {
    for (const response of waiting.filter(isUnanswered)) {
      // On the socket itself, since a handler that is only slow would throw if it found its response used.
      response.socket?.end("HTTP/1.1 500 Internal Server Error\r\nConnection: close\r\nContent-Length: 0\r\n\r\n");
    }
    if (isHandler) resource.socket.destroySoon();
  };

  onceEnded = () => setTimeout(fail, isHandler ? 0 : waiting.length === 1 ? ONLY_WAITER_MS : ANY_WAITER_MS).unref();
  return "";
})();
