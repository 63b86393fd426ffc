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
enum { GET_METHOD_ID = 33, GET_FIELD_ID = 94, GET_LONG_FIELD = 101, NEW_STRING_UTF = 167 };
enum { GET_ALL_THREADS = 3, STOP_THREAD = 6, DEALLOCATE = 46, GET_METHOD_NAME = 63, GET_STACK_TRACE = 103 };
enum { DISPOSE_ENVIRONMENT = 126, ADD_CAPABILITIES = 141, CAN_SIGNAL_THREAD = 1 << 10 };
enum { THROWN, FAILED, NOT_IN_METHOD };
enum { MOST_FRAMES = 256 };

#define FUNCTION(interface, place, result, ...) ((result(*)(Interface __VA_OPT__(, ) __VA_ARGS__))(*interface)[place])

static int is_equal(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}

// A Thread keeps the address of the JVM's own record of it in `eetop`.
static Object find_thread(Interface jni, Interface jvmti, long record) {
    Object class = FUNCTION(jni, FIND_CLASS, Object, const char *)(jni, "java/lang/Thread");
    if (!class) return 0;
    Object field = FUNCTION(jni, GET_FIELD_ID, Object, Object, const char *, const char *)(jni, class, "eetop", "J");
    Object *threads, found = 0;
    int count;
    if (!field || FUNCTION(jvmti, GET_ALL_THREADS, int, int *, Object **)(jvmti, &count, &threads)) return 0;
    for (int i = 0; i < count; i++) {
        if (FUNCTION(jni, GET_LONG_FIELD, long, Object, Object)(jni, threads[i], field) == record) found = threads[i];
    }
    FUNCTION(jvmti, DEALLOCATE, int, void *)(jvmti, threads);
    return found;
}

static Object new_error(Interface jni) {
    Object class = FUNCTION(jni, FIND_CLASS, Object, const char *)(jni, "java/lang/Error");
    if (!class) return 0;
    Object constructor = FUNCTION(jni, GET_METHOD_ID, Object, Object, const char *, const char *)(
        jni, class, "<init>", "(Ljava/lang/String;)V");
    if (!constructor) return 0;
    Object message = FUNCTION(jni, NEW_STRING_UTF, Object, const char *)(jni, "loopmon cancelled this stuck call");
    return message ? FUNCTION(jni, NEW_OBJECT, Object, Object, Object, ...)(jni, class, constructor, message) : 0;
}

static int is_in_method(Interface jvmti, Object thread, const char *method) {
    Frame frames[MOST_FRAMES];
    int count, found = 0;
    if (FUNCTION(jvmti, GET_STACK_TRACE, int, Object, int, int, Frame *, int *)(
            jvmti, thread, 0, MOST_FRAMES, frames, &count))
        return 0;
    for (int i = 0; i < count && !found; i++) {
        char *name;
        if (FUNCTION(jvmti, GET_METHOD_NAME, int, Object, char **, char **, char **)(jvmti, frames[i].method, &name, 0, 0))
            continue;
        found = is_equal(name, method);
        FUNCTION(jvmti, DEALLOCATE, int, void *)(jvmti, name);
    }
    return found;
}

static int cancel(Interface jni, Interface jvmti, const char *options) {
    static const unsigned capabilities[4] = {CAN_SIGNAL_THREAD};
    long record = 0;
    while (*options >= '0' && *options <= '9') record = 10 * record + (*options++ - '0');
    if (!record || *options != ' ' || FUNCTION(jvmti, ADD_CAPABILITIES, int, const void *)(jvmti, capabilities))
        return FAILED;
    Object thread = find_thread(jni, jvmti, record), error = thread ? new_error(jni) : 0;
    if (!error) return FAILED;
    if (!is_in_method(jvmti, thread, options + 1)) return NOT_IN_METHOD;
    return FUNCTION(jvmti, STOP_THREAD, int, Object, Object)(jvmti, thread, error) ? FAILED : THROWN;
}

// `options` is the address of the thread's record, a space, and the method's name.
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
