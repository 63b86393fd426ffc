//! Turns a value of any type into a number's bits and type code, or into nothing.
//!
//! Method lookup tries a receiver as it is before it borrows it again. So each pair of traits
//! here has a specific one that wins where it applies, and a fallback on one more reference.

use core::marker::PhantomData;
use core::num::Wrapping;
use core::ptr::NonNull;

const SIGNED: u8 = 0x10;
const UNSIGNED: u8 = 0x20;
const FLOAT: u8 = 0x30;
const POINTER: u8 = 0x40;

pub trait Number {
    /// The class and the width in bytes, or 0 for a value that is not recorded.
    const TYPE: u8;
    fn bits(&self) -> u64;
}

macro_rules! numbers {
    ($($class:ident: $($type:ty),* => $bits:expr;)*) => {$($(
        impl Number for $type {
            const TYPE: u8 = $class | size_of::<Self>() as u8;
            #[inline(always)]
            fn bits(&self) -> u64 {
                $bits(*self) as u64
            }
        }
    )*)*};
}

numbers! {
    SIGNED: i8, i16, i32, i64, isize => core::convert::identity;
    UNSIGNED: u8, u16, u32, u64, usize, bool, char => core::convert::identity;
    FLOAT: f32, f64 => Self::to_bits;
}

/// An integer literal is taken for a `Number` before its width is known, so the widest are ones too.
macro_rules! unrecorded {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const TYPE: u8 = 0;
            #[inline(always)]
            fn bits(&self) -> u64 {
                0
            }
        }
    )*};
}

unrecorded!((), i128, u128);

macro_rules! wrappers {
    ($(<T: $limit:ident> $type:ty, $code:expr, |$value:ident| $bits:expr;)*) => {$(
        impl<T: $limit> Number for $type {
            const TYPE: u8 = $code;
            #[inline(always)]
            fn bits(&self) -> u64 {
                let $value = self;
                $bits
            }
        }
    )*};
}

wrappers! {
    <T: Sized> *const T, POINTER | 8, |pointer| pointer.addr() as u64;
    <T: Sized> *mut T, POINTER | 8, |pointer| pointer.addr() as u64;
    <T: Sized> NonNull<T>, POINTER | 8, |pointer| pointer.as_ptr().addr() as u64;
    <T: Number> &T, T::TYPE, |reference| T::bits(reference);
    <T: Number> &mut T, T::TYPE, |reference| T::bits(reference);
    <T: Number> Wrapping<T>, T::TYPE, |wrapping| wrapping.0.bits();
}

/// The bits of a `T`.
pub struct Operand<T>(pub(crate) u64, PhantomData<T>);

pub struct Borrowed<'a, T: ?Sized>(pub &'a T);

pub trait AsNumber<T> {
    fn loopmon_operand(&self) -> Operand<T>;
}

impl<T: Number> AsNumber<T> for Borrowed<'_, T> {
    #[inline(always)]
    fn loopmon_operand(&self) -> Operand<T> {
        Operand(T::bits(self.0), PhantomData)
    }
}

pub trait AsOther {
    #[inline(always)]
    fn loopmon_operand(&self) -> Operand<()> {
        Operand(0, PhantomData)
    }
}

impl<T: ?Sized> AsOther for &Borrowed<'_, T> {}

/// Gives a literal the type of the other operand, as the comparison itself would.
pub struct Pair<'a, A: ?Sized, B: ?Sized>(pub &'a A, pub &'a B);

pub trait SameType {
    #[inline(always)]
    fn loopmon_infer(&self) {}
}

impl<T: ?Sized> SameType for Pair<'_, T, T> {}

pub trait MixedTypes {
    #[inline(always)]
    fn loopmon_infer(&self) {}
}

impl<A: ?Sized, B: ?Sized> MixedTypes for &Pair<'_, A, B> {}
