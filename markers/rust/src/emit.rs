//! The nop, its USDT note and its record. `loopmon.h` writes the same format.

use core::marker::PhantomData;

use crate::operand::{Number, Operand};
use crate::text::Text;

/// One marker in the source.
pub trait Site {
    const LINE: u32;
    const TEXT: Text;
}

core::cfg_select! {
    any(feature = "disable", miri, not(target_os = "linux"), not(target_pointer_width = "64")) => {
        macro_rules! assemble { ($($ignored:tt)*) => {} }
    }
    target_arch = "x86_64" => {
        macro_rules! assemble { ($($marker:tt)*) => { marker!("R_X86_64_NONE", [att_syntax], $($marker)*) } }
    }
    all(target_arch = "aarch64", target_endian = "little") => {
        macro_rules! assemble { ($($marker:tt)*) => { marker!("R_AARCH64_NONE", [], $($marker)*) } }
    }
    _ => {
        macro_rules! assemble { ($($ignored:tt)*) => {} }
    }
}

/// `?` puts a section into the function's COMDAT group, so that both are kept or dropped together.
/// The empty relocations change no code: they keep their targets alive under `--gc-sections`.
#[allow(unused_macros, reason = "some targets have no markers")]
macro_rules! marker {
    (
        $keep:literal, [$($syntax:ident)?], $site:ty, $probe:literal, $kind:literal, [$($option:ident)?],
        [$first:expr $(, $register:ident = $value:expr)*], [$($code:ident = $type:expr),*], [$($word:literal)*]
    ) => {
        // SAFETY: the only instruction is a nop, and the rest is data in other sections.
        unsafe {
            core::arch::asm!(
                "990: nop",
                ".ifndef _.stapsdt.base",
                ".pushsection .stapsdt.base,\"aG\",\"progbits\",.stapsdt.base,comdat",
                ".weak _.stapsdt.base",
                ".hidden _.stapsdt.base",
                ".set _.stapsdt.base, .",
                ".space 1",
                ".size _.stapsdt.base, 1",
                ".popsection",
                ".endif",
                ".pushsection .note.stapsdt,\"?\",\"note\"",
                ".balign 4",
                ".4byte 8, 992f-991f, 3",
                ".asciz \"stapsdt\"",
                "991: .8byte 990b, _.stapsdt.base, 0",
                concat!(".asciz \"loopmon\", \"", $probe, "\""),
                concat!(".asciz \"8@{first}", $(" 8@{", stringify!($register), "}",)* "\""),
                "992: .balign 4",
                ".popsection",
                ".pushsection .rodata.loopmon,\"a?\",\"progbits\"",
                "994:",
                $(concat!(".if {size} > 16 * ", $word, "\n.octa {}\n.endif"),)*
                ".popsection",
                ".pushsection .loopmon.markers,\"a?\",\"progbits\"",
                ".balign 8",
                concat!("993: .2byte 32, ", $kind),
                ".4byte {line}",
                ".8byte 990b-.",
                ".8byte 994b-.",
                ".2byte {size}",
                $(concat!(".byte {", stringify!($code), "}"),)*
                ".balign 8, 0",
                ".popsection",
                concat!(".reloc 990b, ", $keep, ", 993b"),
                concat!(".reloc 990b, ", $keep, ", _.stapsdt.base"),
                $(const <$site>::TEXT.word($word),)*
                size = const <$site>::TEXT.size(),
                line = const <$site>::LINE,
                first = in(reg) $first,
                $($register = in(reg) $value,)*
                $($code = const $type,)*
                options(nostack, preserves_flags $(, $option)? $(, $syntax)?),
            )
        }
    };
}

macro_rules! emit {
    ($site:ty, $probe:literal, $kind:literal, $options:tt, [$first:expr $(, $register:ident = $value:expr)*], $types:tt) => {
        let _ = ($first, $($value),*);
        assemble!(
            $site, $probe, $kind, $options, [$first $(, $register = $value)*], $types,
            [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]
        );
    };
}

#[inline(always)]
pub fn variable<S: Site, V: Number, B: Number>(_: S, variable: Operand<V>, bound: Operand<B>) {
    if const { V::TYPE != 0 && B::TYPE != 0 } {
        emit!(S, "variable", 3, [nomem], [variable.0, bound = bound.0], [v = V::TYPE, b = B::TYPE]);
    }
}

/// Its address pairs a scope's begin with its end, so it takes a byte of the stack.
pub struct Guard<S: Site> {
    _byte: u8,
    site: PhantomData<S>,
}

impl<S: Site> Guard<S> {
    #[inline(always)]
    pub fn new(_: S) -> Self {
        Self { _byte: 0, site: PhantomData }
    }

    #[inline(always)]
    pub fn begin(&self, arguments: impl Arguments) {
        arguments.begin(self);
    }
}

impl<S: Site> Drop for Guard<S> {
    #[inline(always)]
    fn drop(&mut self) {
        emit!(S, "call_end", 2, [], [&raw const *self], []);
    }
}

#[diagnostic::on_unimplemented(message = "`loopmon_call!` records six arguments at most")]
pub trait Arguments {
    fn begin<S: Site>(self, guard: &Guard<S>);
}

macro_rules! arguments {
    ($(($($value:ident: $type:ident),*))*) => {$(
        impl<$($type: Number),*> Arguments for ($(Operand<$type>,)*) {
            #[inline(always)]
            fn begin<S: Site>(self, guard: &Guard<S>) {
                let ($($value,)*) = self;
                emit!(S, "call_begin", 1, [], [&raw const *guard $(, $value = $value.0)*], [$($type = $type::TYPE),*]);
            }
        }
    )*};
}

arguments! {
    ()
    (a: A)
    (a: A, b: B)
    (a: A, b: B, c: C)
    (a: A, b: B, c: C, d: D)
    (a: A, b: B, c: C, d: D, e: E)
    (a: A, b: B, c: C, d: D, e: E, f: F)
}
