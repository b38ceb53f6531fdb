//! The numeric storage types, and the one dispatch from a column to a typed loop.

use super::{Buf, Data, NULL_F64, NULL_I64, Scalar, Type, Wide, collect_inline};

/// A storage type. Every conversion maps null to null.
pub trait Native:
    Copy + Default + PartialOrd + Send + Sync + std::fmt::Debug + bytemuck::Pod + 'static
{
    const NULL: Self;

    fn wrap(values: Buf<Self>) -> Data;
    fn unwrap(data: &Data) -> Option<&Buf<Self>>;
    fn unwrap_mut(data: &mut Data) -> Option<&mut Buf<Self>>;
    /// Floats round half away from zero.
    fn to_i64(self) -> i64;
    fn to_f64(self) -> f64;
    /// Narrow integers wrap around.
    fn from_i64(value: i64) -> Self;
    /// Integers round half away from zero, and are null when out of range.
    fn from_f64(value: f64) -> Self;
    fn to_scalar(self, ty: Type) -> Scalar;

    /// The stored form of a scalar that already has the column's type.
    fn from_scalar(scalar: &Scalar) -> Self;

    #[inline]
    fn is_null(self) -> bool {
        self == Self::NULL
    }
}

macro_rules! storage {
    ($variant:ident) => {
        #[inline]
        fn wrap(values: Buf<Self>) -> Data {
            Data::$variant(values)
        }
        #[inline]
        fn unwrap(data: &Data) -> Option<&Buf<Self>> {
            if let Data::$variant(values) = data { Some(values) } else { None }
        }
        #[inline]
        fn unwrap_mut(data: &mut Data) -> Option<&mut Buf<Self>> {
            if let Data::$variant(values) = data { Some(values) } else { None }
        }
        #[inline]
        fn to_f64(self) -> f64 {
            if self.is_null() { NULL_F64 } else { self as f64 }
        }
        #[inline]
        fn from_i64(value: i64) -> Self {
            if value == NULL_I64 { Self::NULL } else { value as Self }
        }
        #[inline]
        fn from_scalar(scalar: &Scalar) -> Self {
            match scalar {
                Scalar::Int(_, value) => Self::from_i64(*value),
                Scalar::Float(_, value) => Self::from_f64(*value),
                Scalar::Wide(_, value) => value.get() as Self,
                _ => Self::NULL,
            }
        }
    };
}

macro_rules! integers {
    ($($native:ty, $variant:ident;)*) => {$(
        impl Native for $native {
            const NULL: Self = <$native>::MIN;
            storage!($variant);
            #[inline]
            fn to_i64(self) -> i64 {
                if self.is_null() { NULL_I64 } else { self as i64 }
            }
            #[inline]
            fn from_f64(value: f64) -> Self {
                // Adding the largest double below a half, then cutting, rounds without a library
                // call.
                let rounded = value + 0.499_999_999_999_999_94_f64.copysign(value);
                if rounded.abs() < -(<$native>::MIN as f64) { rounded as Self } else { Self::NULL }
            }
            #[inline]
            fn to_scalar(self, ty: Type) -> Scalar {
                if size_of::<Self>() == 16 {
                    Scalar::Wide(ty, Wide::new(self as i128))
                } else {
                    Scalar::Int(ty, self.to_i64())
                }
            }
        }
    )*};
}

macro_rules! floats {
    ($($native:ty, $variant:ident;)*) => {$(
        impl Native for $native {
            const NULL: Self = <$native>::MIN;
            storage!($variant);
            #[inline]
            fn to_i64(self) -> i64 {
                i64::from_f64(self as f64)
            }
            #[inline]
            fn from_f64(value: f64) -> Self {
                let overflows = value.is_finite() && (value as Self).is_infinite();
                if overflows { Self::NULL } else { value as Self }
            }
            #[inline]
            fn to_scalar(self, ty: Type) -> Scalar {
                Scalar::Float(ty, self.to_f64())
            }
        }
    )*};
}

integers! { i8, I8; i16, I16; i32, I32; i64, I64; i128, I128; }
floats! { f32, F32; f64, F64; }

/// `with_native!(data, values => body, other_pattern => other_body, ...)` matches a [`Data`] (or a
/// reference to one), with `body` compiled once for each numeric storage type and `values` bound to
/// its `Buf`.
macro_rules! with_native {
    ($data:expr, $values:ident => $body:expr, $($other:pat => $fallback:expr),+ $(,)?) => {
        match $data {
            $crate::column::Data::I8($values) => $body,
            $crate::column::Data::I16($values) => $body,
            $crate::column::Data::I32($values) => $body,
            $crate::column::Data::I64($values) => $body,
            $crate::column::Data::I128($values) => $body,
            $crate::column::Data::F32($values) => $body,
            $crate::column::Data::F64($values) => $body,
            $($other => $fallback),+
        }
    };
}

/// Compiles a loop a second time for wider vector registers, and picks the version when the program
/// runs. Write it with `for` or `collect_inline`: a loop inside `sum` or `collect` may be left with
/// the narrow ones.
macro_rules! vectorised {
    ($function:item) => {
        #[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+lzcnt+popcnt"))]
        $function
    };
}

vectorised! {
    /// A function of each position and its value.
    pub fn map_indexed<A: Copy, O, F: Fn(usize, A) -> O>(values: &[A], f: F) -> Vec<O> {
        collect_inline(values.iter().enumerate().map(|(at, &value)| f(at, value)))
    }
}

/// A function of each value, in vector registers if the function allows.
#[inline]
pub fn map<A: Copy, O>(values: &[A], f: impl Fn(A) -> O) -> Vec<O> {
    map_indexed(values, move |_, value| f(value))
}

pub(crate) use vectorised;
pub(crate) use with_native;
