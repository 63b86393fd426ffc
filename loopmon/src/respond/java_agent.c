// Throws an Error in one thread of a JVM, if that thread is still in a given method.
//
// It needs no library and no header, so it fits any JVM of this processor. The numbers are the places of functions in
// the tables that the specifications of JNI and JVM TI fix.

typedef void *Object;
typedef void ***Interface;
typedef struct {
    Object method;
    long position;
} Frame;

enum { GET_ENV = 6, JNI_1_6 = 0x00010006, JVMTI_1_0 = 0x30010000 };
enum { FIND_CLASS = 6, EXCEPTION_CLEAR = 17, PUSH_LOCAL_FRAME = 19, POP_LOCAL_FRAME = 20, NEW_OBJECT = 28 };
enum { GET_METHOD_ID = 33, CALL_OBJECT_METHOD = 34, CALL_VOID_METHOD = 61, GET_FIELD_ID = 94 };
enum { GET_BOOLEAN_FIELD = 96, GET_LONG_FIELD = 101, SET_BOOLEAN_FIELD = 105, NEW_STRING_UTF = 167 };
enum { GET_ALL_THREADS = 3, SUSPEND_THREAD = 4, RESUME_THREAD = 5, STOP_THREAD = 6, DEALLOCATE = 46 };
enum { GET_METHOD_NAME = 63, GET_STACK_TRACE = 103, DISPOSE_ENVIRONMENT = 126, ADD_CAPABILITIES = 141 };
enum { GET_CLASS_SIGNATURE = 47, GET_METHOD_DECLARING_CLASS = 64, GET_TIME = 138 };
enum { CAN_SIGNAL_THREAD = 1 << 10, CAN_SUSPEND = 1 << 20 };
enum { THROWN, FAILED, NOT_IN_METHOD, TOO_LATE };
enum { MOST_FRAMES = 256 };

#define FUNCTION(interface, place, result, ...) ((result(*)(Interface __VA_OPT__(, ) __VA_ARGS__))(*interface)[place])

// What follows `start` in `text`, or null if it does not begin so.
static const char *after(const char *start, const char *text) {
    while (*start && *start == *text) start++, text++;
    return *start ? 0 : text;
}

// Reads a number, and the space after it.
static long number(const char **text) {
    long value = 0;
    while (**text >= '0' && **text <= '9') value = 10 * value + (*(*text)++ - '0');
    *text += **text == ' ';
    return value;
}

static Object class_named(Interface jni, const char *name) {
    return FUNCTION(jni, FIND_CLASS, Object, const char *)(jni, name);
}

// A field or a method, by the function that finds it. One that is missing leaves no exception behind.
static Object member(Interface jni, int finder, Object class, const char *name, const char *type) {
    Object found = class ? FUNCTION(jni, finder, Object, Object, const char *, const char *)(jni, class, name, type) : 0;
    FUNCTION(jni, EXCEPTION_CLEAR, void)(jni);
    return found;
}

// A Thread keeps the address of the JVM's own record of it in `eetop`.
static Object find_thread(Interface jni, Interface jvmti, long record) {
    Object field = member(jni, GET_FIELD_ID, class_named(jni, "java/lang/Thread"), "eetop", "J");
    Object *threads, found = 0;
    int count;
    if (!field || FUNCTION(jvmti, GET_ALL_THREADS, int, int *, Object **)(jvmti, &count, &threads)) return 0;
    for (int i = 0; i < count; i++) {
        if (FUNCTION(jni, GET_LONG_FIELD, long, Object, Object)(jni, threads[i], field) == record) found = threads[i];
    }
    FUNCTION(jvmti, DEALLOCATE, int, void *)(jvmti, threads);
    return found;
}

// It is given the thread's stack, so that the service's log shows the loop.
static Object new_error(Interface jni, Object thread) {
    Object class = class_named(jni, "java/lang/Error");
    Object make = member(jni, GET_METHOD_ID, class, "<init>", "(Ljava/lang/String;)V");
    Object set = member(jni, GET_METHOD_ID, class, "setStackTrace", "([Ljava/lang/StackTraceElement;)V");
    Object get = member(
        jni, GET_METHOD_ID, class_named(jni, "java/lang/Thread"), "getStackTrace", "()[Ljava/lang/StackTraceElement;");
    if (!make || !set || !get) return 0;
    Object message = FUNCTION(jni, NEW_STRING_UTF, Object, const char *)(jni, "loopmon cancelled this stuck call");
    Object error = message ? FUNCTION(jni, NEW_OBJECT, Object, Object, Object, ...)(jni, class, make, message) : 0;
    Object stack = error ? FUNCTION(jni, CALL_OBJECT_METHOD, Object, Object, Object, ...)(jni, thread, get) : 0;
    if (stack) FUNCTION(jni, CALL_VOID_METHOD, void, Object, Object, ...)(jni, error, set, stack);
    FUNCTION(jni, EXCEPTION_CLEAR, void)(jni);
    return error;
}

// `wanted` is the signature of its class and then its name, as in "Ljava/util/HashMap;get".
static int is_method(Interface jvmti, Object method, const char *wanted) {
    Object class;
    char *signature = 0, *name = 0;
    if (!FUNCTION(jvmti, GET_METHOD_DECLARING_CLASS, int, Object, Object *)(jvmti, method, &class)) {
        FUNCTION(jvmti, GET_CLASS_SIGNATURE, int, Object, char **, char **)(jvmti, class, &signature, 0);
        FUNCTION(jvmti, GET_METHOD_NAME, int, Object, char **, char **, char **)(jvmti, method, &name, 0, 0);
    }
    const char *rest = signature && name ? after(signature, wanted) : 0;
    rest = rest ? after(name, rest) : 0;
    FUNCTION(jvmti, DEALLOCATE, int, void *)(jvmti, signature);
    FUNCTION(jvmti, DEALLOCATE, int, void *)(jvmti, name);
    return rest && !*rest;
}

static int is_in_method(Interface jvmti, Object thread, const char *wanted) {
    Frame frames[MOST_FRAMES];
    int count, found = 0;
    if (FUNCTION(jvmti, GET_STACK_TRACE, int, Object, int, int, Frame *, int *)(
            jvmti, thread, 0, MOST_FRAMES, frames, &count))
        return 0;
    for (int i = 0; i < count && !found; i++) found = is_method(jvmti, frames[i].method, wanted);
    return found;
}

// StopThread also interrupts the thread, which would close the channel on which it then answers. From JDK 14 on that
// flag is a field, and is put back.
static int throw_in(Interface jni, Interface jvmti, Object thread, Object error) {
    Object flag = member(jni, GET_FIELD_ID, class_named(jni, "java/lang/Thread"), "interrupted", "Z");
    unsigned char was = flag && FUNCTION(jni, GET_BOOLEAN_FIELD, unsigned char, Object, Object)(jni, thread, flag);
    if (FUNCTION(jvmti, STOP_THREAD, int, Object, Object)(jvmti, thread, error)) return FAILED;
    if (flag) FUNCTION(jni, SET_BOOLEAN_FIELD, void, Object, Object, unsigned char)(jni, thread, flag, was);
    return THROWN;
}

static int cancel(Interface jni, Interface jvmti, const char *options) {
    static const unsigned capabilities[4] = {CAN_SIGNAL_THREAD | CAN_SUSPEND};
    long record = number(&options), deadline = number(&options), now;
    if (!record || FUNCTION(jvmti, ADD_CAPABILITIES, int, const void *)(jvmti, capabilities)) return FAILED;
    Object thread = find_thread(jni, jvmti, record), error = thread ? new_error(jni, thread) : 0;
    // It is held from the check to the throw, so that the error cannot land in its next request.
    if (!error || FUNCTION(jvmti, SUSPEND_THREAD, int, Object)(jvmti, thread)) return FAILED;
    int outcome = TOO_LATE;
    if (!FUNCTION(jvmti, GET_TIME, int, long *)(jvmti, &now) && now <= deadline)
        outcome = is_in_method(jvmti, thread, options) ? throw_in(jni, jvmti, thread, error) : NOT_IN_METHOD;
    FUNCTION(jvmti, RESUME_THREAD, int, Object)(jvmti, thread);
    return outcome;
}

// `options` has the address of the thread's record, a deadline on the monotonic clock, and the method.
int Agent_OnAttach(Interface vm, const char *options, void *reserved) {
    (void)reserved;
    Interface jni, jvmti;
    int outcome = FAILED;
    if (!options || FUNCTION(vm, GET_ENV, int, Interface *, int)(vm, &jni, JNI_1_6) ||
        FUNCTION(vm, GET_ENV, int, Interface *, int)(vm, &jvmti, JVMTI_1_0))
        return FAILED;
    if (!FUNCTION(jni, PUSH_LOCAL_FRAME, int, int)(jni, 16)) {
        outcome = cancel(jni, jvmti, options);
        FUNCTION(jni, POP_LOCAL_FRAME, Object, Object)(jni, 0);
    }
    FUNCTION(jni, EXCEPTION_CLEAR, void)(jni);
    FUNCTION(jvmti, DISPOSE_ENVIRONMENT, int)(jvmti);
    return outcome;
}
