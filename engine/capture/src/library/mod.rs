//! Twins for the standard library's methods, as extension traits that only twins import.

mod built_in;
mod captured;

pub mod prelude {
    pub use super::built_in::{
        CellTwins as _, FloatTwins as _, IntegerTwins as _, NonNullTwins as _, NumberTwins as _,
        PointerTwins as _, SliceTwins as _, StrTwins as _,
    };
    pub use super::captured::*;
    pub use crate::twin::{DeclaredSite as _, DivergingSite as _};
}
