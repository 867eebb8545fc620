//! The SIMD kernels, and the choice among them.
//!
//! Each algorithm is written once over [`isa::Isa`], and `dispatch!` compiles it for every instruction set. The
//! algorithms check their own bounds, so what this module exports is safe to call.

use std::sync::OnceLock;

/// Defines a safe function that runs an algorithm on the instruction set of the [`Kernel`] that it is given.
macro_rules! dispatch {
    ($(#[$doc:meta])* $vis:vis fn $name:ident = $algorithm:ident($($arg:ident: $ty:ty),* $(,)?) $(-> $out:ty)?) => {
        $(#[$doc])*
        #[inline]
        $vis fn $name(kernel: $crate::Kernel, $($arg: $ty),*) $(-> $out)? {
            use $crate::kernel::Level;
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx2,fma,bmi1,bmi2,popcnt")]
            fn avx512($($arg: $ty),*) $(-> $out)? {
                // SAFETY: this function enables the features that the instruction set needs.
                unsafe { $algorithm::<$crate::kernel::avx512::Avx512>($($arg),*) }
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt")]
            fn avx2($($arg: $ty),*) $(-> $out)? {
                // SAFETY: this function enables the features that the instruction set needs.
                unsafe { $algorithm::<$crate::kernel::avx2::Avx2>($($arg),*) }
            }
            #[inline(never)]
            fn scalar($($arg: $ty),*) $(-> $out)? {
                // SAFETY: plain arithmetic runs on every CPU.
                unsafe { $algorithm::<$crate::kernel::scalar::Scalar>($($arg),*) }
            }
            match kernel.0 {
                // SAFETY: `Kernel::available` is the only source of this level, and it found the features.
                #[cfg(target_arch = "x86_64")]
                Level::Avx512 => unsafe { avx512($($arg),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                Level::Avx2 => unsafe { avx2($($arg),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "aarch64")]
                Level::Neon => unsafe { $algorithm::<$crate::kernel::neon::Neon>($($arg),*) },
                Level::Scalar => scalar($($arg),*),
            }
        }
    };
}

/// Implements methods of [`isa::Isa`], each of which is one inlined, unsafe expression.
macro_rules! operations {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) $(-> $out:ty)? $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        unsafe fn $name($($arg: $ty),*) $(-> $out)? {
            // SAFETY: the trait's contract has the caller vouch for the CPU and for every pointer.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
#[cfg(target_arch = "aarch64")]
mod neon;
mod scalar;

pub(crate) mod bits;
pub(crate) mod codes;
pub(crate) mod distance;
pub(crate) mod keys;
pub(crate) mod products;
pub(crate) mod rotated;
pub(crate) mod tables;

/// Adding this rounds a small float to a whole number, which then stands in the low bits of the sum.
pub(crate) const ROUNDER: f32 = 12_582_912.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Scalar,
}

/// An instruction set that this CPU is known to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Level);

impl Kernel {
    /// Returns every kernel that this CPU can run, fastest first. The last is the scalar one.
    pub fn available() -> Vec<Self> {
        let mut kernels = Vec::new();
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("popcnt") {
                if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") && has!("avx512vnni") {
                    kernels.push(Self(Level::Avx512));
                }
                kernels.push(Self(Level::Avx2));
            }
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("neon") {
            kernels.push(Self(Level::Neon));
        }
        kernels.push(Self(Level::Scalar));
        kernels
    }

    /// Returns the kernel in use: the fastest, unless the variable `PQ_KERNEL` names another that is available.
    #[inline]
    pub fn current() -> Self {
        static CURRENT: OnceLock<Kernel> = OnceLock::new();
        *CURRENT.get_or_init(|| {
            let (available, wanted) = (Self::available(), std::env::var("PQ_KERNEL").unwrap_or_default());
            available.iter().copied().find(|kernel| kernel.name() == wanted).unwrap_or(available[0])
        })
    }

    /// Returns `avx512`, `avx2`, `neon` or `scalar`.
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon => "neon",
            Level::Scalar => "scalar",
        }
    }
}

/// Asks the CPU to start loading `len` bytes from `start`. Being only a hint, it may reach outside `bytes`.
#[inline(always)]
pub fn prefetch(bytes: &[u8], start: usize, len: usize) {
    let first = bytes.as_ptr().wrapping_add(start);
    let mut offset = 0;
    loop {
        let line = first.wrapping_add(offset);
        // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults.
        #[cfg(target_arch = "x86_64")]
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(line.cast());
        }
        // SAFETY: a prefetch never faults and changes no state.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
        let _ = line;
        offset += 64;
        if offset >= len {
            break;
        }
    }
}
