/* loopmon.h: markers that tell loopmon about a service's calls and loop variables. MIT licence.
 *
 *     double solve(double x) {
 *         LOOPMON_CALL(solve, x);          times the enclosing scope, and records up to six numbers
 *         while (x != 1.1) {
 *             LOOPMON_IV(x, !=, 1.1);      one for each comparison under which the loop goes on
 *             x += 0.3;
 *         }
 *         return x;
 *     }
 *
 * A marker is a nop. Its operands are evaluated once, so they must have no side effects.
 * Define LOOPMON_DISABLE to compile markers away. Names that end in `_` are private.
 * docs/markers.md describes the rules and the format.
 */
#ifndef LOOPMON_H
#define LOOPMON_H

/* A marker must not bring warnings into a program, whichever ones it enables. */
#ifdef __GNUC__
#pragma GCC system_header
#endif

#define LOOPMON_JOIN_(a, b) LOOPMON_JOIN_EXPANDED_(a, b)
#define LOOPMON_JOIN_EXPANDED_(a, b) a##b

#if defined(LOOPMON_DISABLE) || !defined(__GNUC__) || !defined(__linux__) || !defined(__LP64__) || \
    !(defined(__x86_64__) || defined(__AARCH64EL__))

/* A declaration, as the real one is, so that both are valid in the same places. */
#define LOOPMON_CALL(...) enum { LOOPMON_JOIN_(loopmon_disabled_, __COUNTER__) }
#define LOOPMON_IV(variable, comparison, bound) ((void)0)

#else

/* ---- The nop, its USDT note and its record ---- */

#define LOOPMON_INLINE_ __inline__ __attribute__((__always_inline__, __unused__))

/* Not `static`: an inline function with external linkage may not call a static one. */
#ifdef __cplusplus
#define LOOPMON_FUNCTION_ LOOPMON_INLINE_
#else
#define LOOPMON_FUNCTION_ extern LOOPMON_INLINE_ __attribute__((__gnu_inline__))
#endif

/* `inline` tells the optimiser that the long text below is one instruction. */
#if __GNUC__ >= 9 || (defined(__clang__) && __clang_major__ >= 11)
#define LOOPMON_ASM_ __asm__ __volatile__ __inline__
#else
#define LOOPMON_ASM_ __asm__ __volatile__
#endif

/* Source text may hold `%`, braces and quotes, so it goes in as a string's address, not as assembly. */
#if defined(__aarch64__)
#define LOOPMON_KEEP_ "R_AARCH64_NONE"
#define LOOPMON_TEXT_CONSTRAINT_ "S"
#define LOOPMON_TEXT_ "%[text_]"
#elif defined(__clang__)
#define LOOPMON_KEEP_ "R_X86_64_NONE"
#define LOOPMON_TEXT_CONSTRAINT_ "i"
#define LOOPMON_TEXT_ "%c[text_]"
#else
#define LOOPMON_KEEP_ "R_X86_64_NONE"
#define LOOPMON_TEXT_CONSTRAINT_ "X"
#define LOOPMON_TEXT_ "%p[text_]"
#endif

/* `?` puts a section into the function's COMDAT group, so that both are kept or dropped together.
 * The empty relocations change no code: they keep their targets alive under --gc-sections. */
#define LOOPMON_TEMPLATE_(probe, kind, registers, types)                                               \
    "990: nop\n"                                                                                       \
    ".ifndef _.stapsdt.base\n"                                                                         \
    ".pushsection .stapsdt.base,\"aG\",\"progbits\",.stapsdt.base,comdat\n"                            \
    ".weak _.stapsdt.base\n"                                                                           \
    ".hidden _.stapsdt.base\n"                                                                         \
    "_.stapsdt.base: .space 1\n"                                                                       \
    ".size _.stapsdt.base, 1\n"                                                                        \
    ".popsection\n"                                                                                    \
    ".endif\n"                                                                                         \
    ".pushsection .note.stapsdt,\"?\",\"note\"\n"                                                      \
    ".balign 4\n"                                                                                      \
    ".4byte 8, 992f-991f, 3\n"                                                                         \
    ".asciz \"stapsdt\"\n"                                                                             \
    "991: .8byte 990b, _.stapsdt.base, 0\n"                                                            \
    ".asciz \"loopmon\", \"" probe "\", \"" registers "\"\n"                                           \
    "992: .balign 4\n"                                                                                 \
    ".popsection\n"                                                                                    \
    ".pushsection .loopmon.markers,\"a?\",\"progbits\"\n"                                              \
    ".balign 8\n"                                                                                      \
    "993: .2byte 32, " #kind "\n"                                                                      \
    ".4byte %c[line_]\n"                                                                               \
    ".8byte 990b-.\n"                                                                                  \
    ".8byte " LOOPMON_TEXT_ "-.\n"                                                                     \
    ".2byte %c[size_]\n"                                                                               \
    ".byte " types "\n"                                                                                \
    ".balign 8, 0\n"                                                                                   \
    ".popsection\n"                                                                                    \
    ".reloc 990b, " LOOPMON_KEEP_ ", 993b\n"                                                           \
    ".reloc 990b, " LOOPMON_KEEP_ ", _.stapsdt.base\n"

#define LOOPMON_SITE_(line, text) \
    [line_] "n"(line), [text_] LOOPMON_TEXT_CONSTRAINT_(text), [size_] "n"(sizeof(text) & 0xffff)

#define LOOPMON_OPERAND_(n, x) [v##n] "r"(LOOPMON_BITS_(x)), [t##n] "n"(LOOPMON_TYPE_(x))

#define LOOPMON_END_(guard, line, text)                                  \
    LOOPMON_ASM_(LOOPMON_TEMPLATE_("call_end", 2, "8@%[guard_]", "0")    \
                 : : [guard_] "r"(guard), LOOPMON_SITE_(line, text) : "memory")

/* ---- An operand's type code, which is 0 for anything but a number, and its bits ---- */

typedef __UINT64_TYPE__ loopmon_bits_;

enum { LOOPMON_SIGNED_ = 0x10, LOOPMON_UNSIGNED_ = 0x20, LOOPMON_FLOAT_ = 0x30, LOOPMON_POINTER_ = 0x40 };

LOOPMON_FUNCTION_ loopmon_bits_ loopmon_float_bits_(float value) {
    __UINT32_TYPE__ bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

LOOPMON_FUNCTION_ loopmon_bits_ loopmon_double_bits_(double value) {
    loopmon_bits_ bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

#ifdef __cplusplus

extern "C++" {
#include <type_traits>

namespace loopmon_ {

template <class T, class = void> struct operand {
    enum { type = 0 };
    template <class U> static LOOPMON_INLINE_ loopmon_bits_ bits(const U &) { return 0; }
};

template <class T, class Integer> struct integer {
    enum { type = (std::is_signed<Integer>::value ? LOOPMON_SIGNED_ : LOOPMON_UNSIGNED_) | sizeof(T) };
    static LOOPMON_INLINE_ loopmon_bits_ bits(T value) { return static_cast<loopmon_bits_>(value); }
};

template <class T>
struct operand<T, typename std::enable_if<std::is_integral<T>::value && sizeof(T) <= 8>::type>
    : integer<T, T> {};

/* An unscoped enum is compared as the type that it promotes to. */
template <class T, bool = std::is_convertible<T, int>::value && sizeof(T) >= sizeof(int)>
struct enumeration : integer<T, typename std::underlying_type<T>::type> {};
template <class T> struct enumeration<T, true> : integer<T, decltype(true ? T() : 0)> {};

template <class T>
struct operand<T, typename std::enable_if<std::is_enum<T>::value && sizeof(T) <= 8>::type>
    : enumeration<T> {};

template <> struct operand<float> {
    enum { type = LOOPMON_FLOAT_ | 4 };
    static LOOPMON_INLINE_ loopmon_bits_ bits(float value) { return loopmon_float_bits_(value); }
};

template <> struct operand<double> {
    enum { type = LOOPMON_FLOAT_ | 8 };
    static LOOPMON_INLINE_ loopmon_bits_ bits(double value) { return loopmon_double_bits_(value); }
};

template <class T> struct operand<T *> {
    enum { type = LOOPMON_POINTER_ | 8 };
    static LOOPMON_INLINE_ loopmon_bits_ bits(T *value) { return reinterpret_cast<loopmon_bits_>(value); }
};

template <> struct operand<decltype(nullptr)> : operand<void *> {};

template <class T> using operand_of = operand<typename std::decay<T>::type>;

} /* namespace loopmon_ */
}

#define LOOPMON_TYPE_(x) static_cast<int>(::loopmon_::operand_of<decltype((x))>::type)
#define LOOPMON_BITS_(x) (LOOPMON_TYPE_(x) ? ::loopmon_::operand_of<decltype((x))>::bits(x) : 0)

#define LOOPMON_SCOPE_(id, name, begin, ...)                                          \
    struct LOOPMON_JOIN_(id, _type) {                                                 \
        LOOPMON_INLINE_ ~LOOPMON_JOIN_(id, _type)() {                                 \
            LOOPMON_END_(this, __LINE__, __FILE__ "\0" #name);                        \
        }                                                                             \
    } id;                                                                             \
    begin(&id, __FILE__ "\0" #name, __VA_ARGS__)

#else

/* The comma drops qualifiers, decays arrays, and makes a bit-field fit for typeof and sizeof. */
#define LOOPMON_VALUE_(x) ((void)0, (x))
#define LOOPMON_SIZE_(x) sizeof(__typeof__(LOOPMON_VALUE_(x)))
#define LOOPMON_IS_(x, type) __builtin_types_compatible_p(__typeof__(LOOPMON_VALUE_(x)), type)
/* Classes 1 to 4 are integers, characters, enums and booleans; 5 is pointers. */
#define LOOPMON_IS_INTEGER_(x) \
    (__builtin_classify_type(LOOPMON_VALUE_(x)) - 1u < 4 && LOOPMON_SIZE_(x) <= 8)
#define LOOPMON_IS_POINTER_(x) (__builtin_classify_type(LOOPMON_VALUE_(x)) == 5)
/* Both arms of a choice must compile, so each sees the operand only if it is of the arm's type. */
#define LOOPMON_IF_(condition, x) __builtin_choose_expr(condition, (x), 0)

/* From the width of an int upward the promoted type counts: a narrower bit-field becomes an int. */
#define LOOPMON_INTEGER_TYPE_(x)                                                               \
    (((LOOPMON_SIZE_(x) < sizeof(int) ? (__typeof__(LOOPMON_VALUE_(x)))-1 < 1                  \
                                      : (__typeof__((x) + 0))-1 < 1)                           \
          ? LOOPMON_SIGNED_ : LOOPMON_UNSIGNED_) | (int)LOOPMON_SIZE_(x))

#define LOOPMON_TYPE_(x)                                                                       \
    (LOOPMON_IS_(x, float)    ? LOOPMON_FLOAT_ | 4                                             \
     : LOOPMON_IS_(x, double) ? LOOPMON_FLOAT_ | 8                                             \
     : LOOPMON_IS_POINTER_(x) ? LOOPMON_POINTER_ | 8                                           \
     : LOOPMON_IS_INTEGER_(x) ? LOOPMON_INTEGER_TYPE_(LOOPMON_IF_(LOOPMON_IS_INTEGER_(x), x))  \
                              : 0)

#define LOOPMON_BITS_(x)                                                                       \
    __builtin_choose_expr(                                                                     \
        LOOPMON_IS_(x, float), loopmon_float_bits_(LOOPMON_IF_(LOOPMON_IS_(x, float), x)),     \
        __builtin_choose_expr(                                                                 \
            LOOPMON_IS_(x, double), loopmon_double_bits_(LOOPMON_IF_(LOOPMON_IS_(x, double), x)), \
            (loopmon_bits_)LOOPMON_IF_(LOOPMON_IS_INTEGER_(x) || LOOPMON_IS_POINTER_(x), x)))

struct loopmon_scope_ {
    char *guard;
    int line;
};

/* One function ends every scope, so it cannot name them. When optimising, it knows the begin's line. */
LOOPMON_FUNCTION_ void loopmon_end_(struct loopmon_scope_ *scope) {
#ifdef __OPTIMIZE__
    if (__builtin_constant_p(scope->line)) {
        LOOPMON_END_(scope->guard, scope->line, "");
        return;
    }
#endif
    LOOPMON_END_(scope->guard, 0, "");
}

/* Declarations only, for programs that keep them before statements. */
#define LOOPMON_SCOPE_(id, name, begin, ...)                                                   \
    char id;                                                                                   \
    struct loopmon_scope_ LOOPMON_JOIN_(id, _scope) __attribute__((__cleanup__(loopmon_end_), __unused__)) = \
        {__extension__({ begin(&id, __FILE__ "\0" #name, __VA_ARGS__); &id; }), __LINE__}

#endif

/* ---- A scope's begin, for each number of arguments ---- */

#define LOOPMON_BEGIN_(guard, registers, types, ...)                                  \
    LOOPMON_ASM_(LOOPMON_TEMPLATE_("call_begin", 1, "8@%[guard_]" registers, types)   \
                 : : [guard_] "r"(guard), __VA_ARGS__ : "memory")

#define LOOPMON_BEGIN_0_(guard, text, end) LOOPMON_BEGIN_(guard, "", "0", LOOPMON_SITE_(__LINE__, text))
#define LOOPMON_BEGIN_1_(guard, text, a, end) \
    LOOPMON_BEGIN_(guard, " 8@%[v1]", "%c[t1]", LOOPMON_SITE_(__LINE__, text "\0" #a), LOOPMON_OPERAND_(1, a))
#define LOOPMON_BEGIN_2_(guard, text, a, b, end)                  \
    LOOPMON_BEGIN_(guard, " 8@%[v1] 8@%[v2]", "%c[t1], %c[t2]",   \
                   LOOPMON_SITE_(__LINE__, text "\0" #a "\0" #b), \
                   LOOPMON_OPERAND_(1, a), LOOPMON_OPERAND_(2, b))
#define LOOPMON_BEGIN_3_(guard, text, a, b, c, end)                             \
    LOOPMON_BEGIN_(guard, " 8@%[v1] 8@%[v2] 8@%[v3]", "%c[t1], %c[t2], %c[t3]", \
                   LOOPMON_SITE_(__LINE__, text "\0" #a "\0" #b "\0" #c),       \
                   LOOPMON_OPERAND_(1, a), LOOPMON_OPERAND_(2, b), LOOPMON_OPERAND_(3, c))
#define LOOPMON_BEGIN_4_(guard, text, a, b, c, d, end)                                          \
    LOOPMON_BEGIN_(guard, " 8@%[v1] 8@%[v2] 8@%[v3] 8@%[v4]", "%c[t1], %c[t2], %c[t3], %c[t4]", \
                   LOOPMON_SITE_(__LINE__, text "\0" #a "\0" #b "\0" #c "\0" #d),               \
                   LOOPMON_OPERAND_(1, a), LOOPMON_OPERAND_(2, b), LOOPMON_OPERAND_(3, c),      \
                   LOOPMON_OPERAND_(4, d))
#define LOOPMON_BEGIN_5_(guard, text, a, b, c, d, e, end)                                  \
    LOOPMON_BEGIN_(guard, " 8@%[v1] 8@%[v2] 8@%[v3] 8@%[v4] 8@%[v5]",                      \
                   "%c[t1], %c[t2], %c[t3], %c[t4], %c[t5]",                               \
                   LOOPMON_SITE_(__LINE__, text "\0" #a "\0" #b "\0" #c "\0" #d "\0" #e),  \
                   LOOPMON_OPERAND_(1, a), LOOPMON_OPERAND_(2, b), LOOPMON_OPERAND_(3, c), \
                   LOOPMON_OPERAND_(4, d), LOOPMON_OPERAND_(5, e))
#define LOOPMON_BEGIN_6_(guard, text, a, b, c, d, e, f, end)                                      \
    LOOPMON_BEGIN_(guard, " 8@%[v1] 8@%[v2] 8@%[v3] 8@%[v4] 8@%[v5] 8@%[v6]",                     \
                   "%c[t1], %c[t2], %c[t3], %c[t4], %c[t5], %c[t6]",                              \
                   LOOPMON_SITE_(__LINE__, text "\0" #a "\0" #b "\0" #c "\0" #d "\0" #e "\0" #f), \
                   LOOPMON_OPERAND_(1, a), LOOPMON_OPERAND_(2, b), LOOPMON_OPERAND_(3, c),        \
                   LOOPMON_OPERAND_(4, d), LOOPMON_OPERAND_(5, e), LOOPMON_OPERAND_(6, f))

#define LOOPMON_EIGHTH_(name, a, b, c, d, e, f, eighth, ...) eighth
#define LOOPMON_CALL_(id, begin, ...) LOOPMON_CALL_NAMED_(id, begin, __VA_ARGS__)
#define LOOPMON_CALL_NAMED_(id, begin, name, ...) LOOPMON_SCOPE_(id, name, begin, __VA_ARGS__)

/* ---- The markers ---- */

/* LOOPMON_CALL(name, numbers...). The last `~` is there because C99 forbids an empty `...`. */
#define LOOPMON_CALL(...)                                                                           \
    LOOPMON_CALL_(LOOPMON_JOIN_(loopmon_guard_, __COUNTER__),                                       \
                  LOOPMON_EIGHTH_(__VA_ARGS__, LOOPMON_BEGIN_6_, LOOPMON_BEGIN_5_, LOOPMON_BEGIN_4_, \
                                  LOOPMON_BEGIN_3_, LOOPMON_BEGIN_2_, LOOPMON_BEGIN_1_,             \
                                  LOOPMON_BEGIN_0_, ~),                                             \
                  __VA_ARGS__, ~)

/* An expression, so that it can also stand before a condition, with a comma. */
#define LOOPMON_IV(variable, comparison, bound)                                                     \
    __extension__({                                                                                 \
        if (LOOPMON_TYPE_(variable) != 0 && LOOPMON_TYPE_(bound) != 0)                              \
            LOOPMON_ASM_(LOOPMON_TEMPLATE_("variable", 3, "8@%[v1] 8@%[v2]", "%c[t1], %c[t2]")      \
                         : : LOOPMON_OPERAND_(1, variable), LOOPMON_OPERAND_(2, bound),             \
                           LOOPMON_SITE_(__LINE__, __FILE__ "\0" #variable "\0" #comparison "\0" #bound)); \
        (void)0;                                                                                    \
    })

#endif
#endif
