//! Markers that tell loopmon about a service's calls and loop variables.
//!
//! ```
//! use loopmon_markers::{loopmon_call, loopmon_iv};
//!
//! fn solve(mut x: f64) -> f64 {
//!     loopmon_call!(solve, x);
//!     while x != 1.1 {
//!         loopmon_iv!(x, !=, 1.1);
//!         x += 0.3;
//!     }
//!     x
//! }
//! assert_eq!(solve(0.8), 1.1);
//! ```
//!
//! A marker is a nop on Linux for x86-64 and aarch64, and nothing elsewhere or with the `disable` feature.
//! Its operands are borrowed and evaluated once, so they must have no side effects.

#![no_std]

mod emit;
mod operand;
mod text;

/// What the macros expand to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::emit::{Guard, Site, variable};
    pub use crate::operand::{AsNumber, AsOther, Borrowed, MixedTypes, Pair, SameType};
    pub use crate::text::Text;
}

/// Times the enclosing scope under a name, and records up to six numbers as its arguments.
///
/// The name is an identifier or a string literal. Do not hold the scope open across an `.await`:
/// loopmon follows a call on one thread's stack.
#[macro_export]
macro_rules! loopmon_call {
    ($name:tt $(, $argument:expr)* $(,)?) => {
        let guard = $crate::__private::Guard::new($crate::__site!($name $(, $argument)*));
        guard.begin(($($crate::__operand!(&$argument),)*));
    };
}

/// Marks a loop's variable, and the comparison under which the loop goes on.
///
/// Integers of up to 64 bits, floats, `bool`, `char` and thin pointers are recorded.
/// With an operand of any other type, or of a generic one, there is no marker.
#[macro_export]
macro_rules! loopmon_iv {
    ($variable:expr, $comparison:tt, $bound:expr $(,)?) => {
        match (&$variable, &$bound) {
            (variable, bound) => {
                #[allow(unused_imports, reason = "the operands' types choose one of the two")]
                use $crate::__private::{MixedTypes as _, SameType as _};
                (&$crate::__private::Pair(variable, bound)).loopmon_infer();
                $crate::__private::variable(
                    $crate::__site!($variable, $comparison, $bound),
                    $crate::__operand!(variable),
                    $crate::__operand!(bound),
                )
            }
        }
    };
}

/// A value whose type carries the marker's place and text.
#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    ($($field:tt),*) => {{
        struct Here;
        impl $crate::__private::Site for Here {
            const LINE: u32 = ::core::line!();
            const TEXT: $crate::__private::Text =
                $crate::__private::Text::new(::core::file!(), &[$(::core::stringify!($field)),*]);
        }
        Here
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __operand {
    ($reference:expr) => {{
        #[allow(unused_imports, reason = "the operand's type chooses one of the two")]
        use $crate::__private::{AsNumber as _, AsOther as _};
        (&$crate::__private::Borrowed($reference)).loopmon_operand()
    }};
}
