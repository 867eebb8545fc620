//! True distances from one query to chosen rows.
//!
//! The order of the additions depends only on the instruction set and the dimension. So a pair of vectors has the same
//! distance, bit for bit, whether it is met in an index or in a scan, and however its elements are stored.

use super::bits::UNPACKED;
use super::isa::Isa;
use crate::{Element, Metric, Rows};

/// A sum of squares outside this range may have overflowed or lost digits to underflow.
pub(crate) const SAFE_SQUARES: std::ops::Range<f32> = 1e-28..1e36;

const SQUARED_DIFFERENCES: u8 = 0;
const PRODUCTS: u8 = 1;
const PRODUCTS_AND_SQUARES: u8 = 2;

/// A register of a row's elements, from `at` on, which is a multiple of its lanes.
///
/// # Safety
///
/// The CPU has `S`, and the row has those elements.
#[inline(always)]
unsafe fn load<S: Isa, const ELEMENT: usize>(row: &[u8], at: usize) -> S::Floats {
    let (element, bits) = const { (Element::ALL[ELEMENT], Element::ALL[ELEMENT].bits()) };
    // SAFETY: the bytes are those of the elements, and no register has more than 16 lanes.
    unsafe {
        let stored = std::slice::from_raw_parts(row.as_ptr().add(at * bits / 8), (S::LANES * bits).div_ceil(8));
        let mut lanes = [0.0; 16];
        match element {
            Element::F32 => return S::load(stored.as_ptr().cast()),
            Element::U8 => return S::load_widened(stored.as_ptr()),
            Element::Bit if S::LANES <= 8 => return S::load(UNPACKED[usize::from(stored[0])].as_ptr().add(at % 8)),
            Element::Bit => lanes = bytemuck::cast([0, 1].map(|byte| UNPACKED[usize::from(stored[byte])])),
            _ => (0..S::LANES).for_each(|lane| lanes[lane] = element.read(stored, lane)),
        }
        S::load(lanes.as_ptr())
    }
}

/// Sums `TERMS` over a query and a row. The second sum is the row's squares.
///
/// # Safety
///
/// The CPU has `S`, and the row has as many elements as the query.
#[inline(always)]
unsafe fn sums<S: Isa, const TERMS: u8, const ELEMENT: usize>(query: &[f32], row: &[u8]) -> (f32, f32) {
    // SAFETY: every load ends at or before element `query.len()`.
    unsafe {
        let (mut main, mut squares) = ([S::splat(0.0); 4], [S::splat(0.0); 4]);
        let mut at = 0;
        macro_rules! step {
            ($chain:expr) => {
                let q = S::load(query.as_ptr().add(at));
                let x = load::<S, ELEMENT>(row, at);
                let (a, b) = if TERMS == SQUARED_DIFFERENCES { (S::sub(q, x), S::sub(q, x)) } else { (q, x) };
                main[$chain] = S::mul_add(a, b, main[$chain]);
                if TERMS == PRODUCTS_AND_SQUARES {
                    squares[$chain] = S::mul_add(x, x, squares[$chain]);
                }
                at += S::LANES;
            };
        }
        while at + 4 * S::LANES <= query.len() {
            step!(0);
            step!(1);
            step!(2);
            step!(3);
        }
        while at + S::LANES <= query.len() {
            step!(0);
        }
        let mut main = S::sum(S::add(S::add(main[0], main[1]), S::add(main[2], main[3])));
        let mut squares = S::sum(S::add(S::add(squares[0], squares[1]), S::add(squares[2], squares[3])));
        for (at, &q) in query.iter().enumerate().skip(at) {
            let x = const { Element::ALL[ELEMENT] }.read(row, at);
            main += if TERMS == SQUARED_DIFFERENCES { (q - x) * (q - x) } else { q * x };
            squares += x * x;
        }
        (main, squares)
    }
}

/// Redoes a distance in double precision, where no sum of squared floats overflows. Gives NaN where there is none.
#[cold]
fn careful(metric: Metric, query: &[f32], row: &[u8], element: Element) -> f32 {
    let (mut differences, mut products, mut query_squares, mut row_squares) = (0.0, 0.0, 0.0, 0.0);
    for (at, &q) in query.iter().enumerate() {
        let (q, x) = (f64::from(q), f64::from(element.read(row, at)));
        differences += (q - x) * (q - x);
        products += q * x;
        query_squares += q * q;
        row_squares += x * x;
    }
    match metric {
        _ if !differences.is_finite() => f32::NAN,
        Metric::L2 => differences.sqrt() as f32,
        Metric::Hamming => differences as f32,
        Metric::Cosine => cosine_distance(products, query_squares, row_squares),
        Metric::Dot => 0.0 - products as f32,
    }
}

#[inline(always)]
fn cosine_distance(products: f64, query_squares: f64, row_squares: f64) -> f32 {
    (1.0 - products / (query_squares * row_squares).sqrt()).clamp(0.0, 2.0) as f32
}

/// # Safety
///
/// The CPU has `S`, and `ELEMENT` is the code of the rows' element.
#[inline(always)]
unsafe fn each_row<S: Isa, const ELEMENT: usize>(
    metric: Metric,
    query: &[f32],
    rows: Rows,
    ids: &[u32],
    out: &mut [f32],
) {
    assert!(query.len() == rows.dimension && ids.len() == out.len());
    // SAFETY: `Rows::row` gives a slice of `dimension` elements, which is the query's length.
    unsafe {
        let query_squares = if metric == Metric::Cosine { squares::<S>(query) } else { 1.0 };
        for (&id, out) in ids.iter().zip(out) {
            let row = rows.row(id as usize);
            let (distance, trusted) = match metric {
                Metric::L2 | Metric::Hamming => {
                    let (sum, _) = sums::<S, SQUARED_DIFFERENCES, ELEMENT>(query, row);
                    (if metric == Metric::L2 { sum.sqrt() } else { sum }, SAFE_SQUARES.contains(&sum))
                }
                Metric::Cosine => {
                    let (sum, row_squares) = sums::<S, PRODUCTS_AND_SQUARES, ELEMENT>(query, row);
                    let trusted = SAFE_SQUARES.contains(&query_squares) && SAFE_SQUARES.contains(&row_squares);
                    (cosine_distance(sum.into(), query_squares.into(), row_squares.into()), trusted)
                }
                Metric::Dot => {
                    let (sum, _) = sums::<S, PRODUCTS, ELEMENT>(query, row);
                    (0.0 - sum, sum.is_finite())
                }
            };
            *out = if trusted { distance } else { careful(metric, query, row, rows.element) };
        }
    }
}

/// # Safety
///
/// The CPU has `S`.
#[inline(always)]
unsafe fn any_rows<S: Isa>(metric: Metric, query: &[f32], rows: Rows, ids: &[u32], out: &mut [f32]) {
    // SAFETY: the constant matches the element.
    unsafe {
        match rows.element {
            Element::F32 => each_row::<S, 0>(metric, query, rows, ids, out),
            Element::U8 => each_row::<S, 1>(metric, query, rows, ids, out),
            Element::I8 => each_row::<S, 2>(metric, query, rows, ids, out),
            Element::F16 => each_row::<S, 3>(metric, query, rows, ids, out),
            Element::Bf16 => each_row::<S, 4>(metric, query, rows, ids, out),
            Element::Bit => each_row::<S, 5>(metric, query, rows, ids, out),
        }
    }
}

/// # Safety
///
/// The CPU has `S`.
#[inline(always)]
unsafe fn squares<S: Isa>(vector: &[f32]) -> f32 {
    // SAFETY: the vector is its own row.
    unsafe { sums::<S, PRODUCTS, 0>(vector, bytemuck::cast_slice(vector)).0 }
}

dispatch! {
    pub(crate) fn distances = any_rows(metric: Metric, query: &[f32], rows: Rows, ids: &[u32], out: &mut [f32])
}
dispatch! {
    pub(crate) fn squared_norm = squares(vector: &[f32]) -> f32
}
