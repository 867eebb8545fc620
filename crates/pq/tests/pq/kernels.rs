//! Every kernel that this CPU has, against the scalar one and the model.

use pq::parts::{Centres, Packed, Rows, Shortlist};
use pq::{Allowed, Element, Kernel, Metric};
use proptest::prelude::*;
use simsimd::SpatialSimilarity;

use crate::model::{METRICS, bitmap, cases, distance, dot, uniform};

fn measured(kernel: Kernel, metric: Metric, query: &[f32], rows: Rows) -> f32 {
    let mut out = [0.0];
    rows.distances(kernel, metric, query, &[0], &mut out);
    out[0]
}

#[test]
fn the_fastest_kernel_is_listed_first_and_the_scalar_one_last() {
    let names: Vec<_> = Kernel::available().into_iter().map(Kernel::name).collect();
    println!("kernels under test: {names:?}");
    assert_eq!(names.last(), Some(&"scalar"));
    assert!(names.contains(&Kernel::current().name()));
    #[cfg(target_arch = "aarch64")]
    assert_eq!(names[0], "neon");
    #[cfg(target_arch = "x86_64")]
    assert_eq!(names.contains(&"avx2"), is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2"));
}

#[test]
fn distances_agree_with_simsimd() {
    let (a, b) = (uniform(1009, 1), uniform(1009, 2));
    let theirs = [f32::sqeuclidean(&a, &b).unwrap().sqrt(), f32::cosine(&a, &b).unwrap(), -f32::dot(&a, &b).unwrap()];
    for (metric, theirs) in METRICS.into_iter().zip(theirs) {
        assert!((f64::from(metric.distance(&a, &b)) - theirs).abs() < 1e-4, "{metric}");
    }
}

#[test]
fn metrics_parse_from_their_names() {
    assert!(METRICS.iter().all(|metric| metric.name().parse() == Ok(*metric)));
    assert!("manhattan".parse::<Metric>().unwrap_err().to_string().contains("\"manhattan\""));
}

#[test]
fn values_are_stored_in_the_narrowest_type_that_holds_them_all() {
    let cases: [(Element, &[f32]); 6] = [
        (Element::Bit, &[0.0, 1.0]),
        (Element::U8, &[2.0, 255.0]),
        (Element::I8, &[-1.0, -128.0]),
        (Element::Bf16, &[256.0, 0.5, 8_388_608.0, -1.5 * 2f32.powi(-100)]),
        (Element::F16, &[257.0, -65_504.0, 1023.0 * 2f32.powi(-24)]),
        (Element::F32, &[2049.0, 65_520.0, 1e-30, 0.1, 1023.0 * 2f32.powi(-25)]),
    ];
    for (element, values) in cases {
        values.iter().for_each(|value| assert_eq!(Element::narrowest(&[1.0, *value]), element, "{value}"));
    }
    assert_eq!(Element::narrowest(&[-1.0, 255.0]), Element::Bf16);
}

/// The value that some bits stand for, by the definition of the type.
fn value_of(element: Element, bits: u16) -> f32 {
    let (sign, fraction) = (if bits >> 15 == 1 { -1.0 } else { 1.0 }, f32::from(bits & 1023) / 1024.0);
    match (element, i32::from(bits >> 10 & 31).min(30)) {
        (Element::Bit, _) => f32::from(bits & 1),
        (Element::U8, _) => f32::from(bits as u8),
        (Element::I8, _) => f32::from(bits as i8),
        (Element::F16, 0) => sign * fraction * 2f32.powi(-14),
        (Element::F16, exponent) => sign * (1.0 + fraction) * 2f32.powi(exponent - 15),
        _ => f32::from_bits(u32::from(bits & 0xbfff) << 16),
    }
}

#[test]
fn every_half_is_stored_as_its_own_bits() {
    for bits in (0..=u16::MAX).filter(|bits| bits >> 10 & 31 != 31) {
        let mut stored = [0; 2];
        Element::F16.write(&[value_of(Element::F16, bits)], &mut stored);
        assert_eq!(u16::from_le_bytes(stored), bits);
    }
}

proptest! {
    #![proptest_config(cases(128))]

    #[test]
    fn distances_match_the_model_at_any_dimension_and_scale(dimension in 1..300usize, power in -30..30, seed: u64) {
        let values: Vec<f32> = uniform(2 * dimension, seed).iter().map(|value| value * 10f32.powi(power)).collect();
        let (a, b) = values.split_at(dimension);
        for kernel in Kernel::available() {
            for metric in METRICS.into_iter().filter(|&metric| metric != Metric::Dot || power.abs() < 18) {
                let found = f64::from(measured(kernel, metric, a, Rows::floats(b, dimension)));
                let expected = distance(metric, a, b);
                let size = match metric {
                    Metric::L2 => expected,
                    Metric::Cosine => 1.0,
                    _ => (dot(a, a) * dot(b, b)).sqrt(),
                };
                prop_assert!((found - expected).abs() <= 2e-6 * size, "{kernel:?} {metric}: {found} {expected}");
                if metric != Metric::Dot {
                    prop_assert_eq!(measured(kernel, metric, a, Rows::floats(a, dimension)), 0.0);
                }
            }
        }
    }

    #[test]
    fn narrow_rows_and_floats_give_the_same_bits(bits in prop::collection::vec(any::<u16>(), 1..200), seed: u64) {
        for element in [Element::Bit, Element::U8, Element::I8, Element::F16, Element::Bf16] {
            let (query, floats) = (uniform(bits.len(), seed), Vec::from_iter(bits.iter().map(|bits| value_of(element, *bits))));
            let mut stored = vec![0; element.bytes(bits.len())];
            element.write(&floats, &mut stored);
            for kernel in Kernel::available() {
                for metric in METRICS {
                    let narrow = measured(kernel, metric, &query, Rows::new(&stored, bits.len(), element));
                    let wide = measured(kernel, metric, &query, Rows::floats(&floats, bits.len()));
                    prop_assert_eq!(narrow.to_bits(), wide.to_bits(), "{:?}", element);
                }
            }
        }
    }

    #[test]
    fn hamming_distance_counts_the_bits_that_differ(len in 1..40usize, queries in 1..12usize, seed: u64) {
        let mut bytes = vec![0; (queries + 1500) * len];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        let (asked, rows) = bytes.split_at(queries * len);
        let blank = pq::ExactSearch::new(&pq::unpack_bits(asked), 8 * len, Metric::Hamming, 5).unwrap();
        let (mut packed, mut unpacked) = (blank.clone(), blank);
        packed.scan_bits(rows, |row| row as u64).unwrap();
        unpacked.scan(&pq::unpack_bits(rows), |row| Some(row as u64)).unwrap();
        let nearest = |query: &[u8]| {
            let count = |row: &[u8]| row.iter().zip(query).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() as f32;
            let mut all = Vec::from_iter((0..).zip(rows.chunks(len)).map(|(id, row)| pq::Neighbor { id, distance: count(row) }));
            all.sort();
            all[..5].to_vec()
        };
        let expected = Vec::from_iter(asked.chunks(len).map(nearest));
        prop_assert_eq!(packed.finish(), expected.clone());
        prop_assert_eq!(unpacked.finish(), expected);
    }

    #[test]
    fn packed_products_match_the_model(dimension in 1..40usize, rows in 0..120usize, columns in 1..70usize, seed: u64) {
        let (a, b) = (uniform(rows * dimension, seed), uniform(columns * dimension, !seed));
        for kernel in Kernel::available() {
            let mut out = vec![0.0; rows * columns];
            Packed::new(&b, dimension).multiply(kernel, &a, &mut out);
            let expected = a.chunks(dimension).flat_map(|a| b.chunks(dimension).map(|b| dot(a, b)));
            prop_assert!(out.iter().zip(expected).all(|(&found, expected)| (f64::from(found) - expected).abs() < 1e-5));
        }
    }

    #[test]
    fn nearest_centres_come_in_order_even_far_from_zero(count in 16..220usize, keep in 1..=16usize, seed: u64) {
        let values: Vec<f32> = uniform(5 * (count + 40), seed).iter().map(|value| value + 1000.0).collect();
        let (centres, points) = values.split_at(5 * count);
        for kernel in Kernel::available() {
            let matches = Centres::new(centres.chunks(5)).nearest(kernel, points.chunks(5), keep);
            prop_assert_eq!(matches.len(), 40 * keep);
            for (point, matches) in points.chunks(5).zip(matches.chunks(keep)) {
                let all: Vec<f64> = centres.chunks(5).map(|centre| distance(Metric::L2, point, centre).powi(2)).collect();
                let mut sorted = all.clone();
                sorted.sort_by(f64::total_cmp);
                for (found, expected) in matches.iter().zip(sorted) {
                    prop_assert!((all[found.centre as usize] - expected).abs() < 1e-4);
                    prop_assert!((f64::from(found.squared_distance) - expected).abs() < 1e-4);
                }
            }
        }
    }

    #[test]
    fn a_shortlist_keeps_the_best_and_hands_each_out_once(
        capacity in prop_oneof![0..40usize, 90..500usize],
        batches in prop::collection::vec(prop::collection::vec(-500..500i16, 0..100), 0..12),
    ) {
        for kernel in Kernel::available() {
            let (mut shortlist, mut model, mut next) = (Shortlist::default(), Vec::new(), 0);
            shortlist.reset(capacity);
            for batch in &batches {
                let ids: Vec<u32> = (next..).take(batch.len()).collect();
                next += batch.len() as u32;
                shortlist.offer(kernel, &ids, &Vec::from_iter(batch.iter().map(|&score| f32::from(score))));
                model.extend(batch.iter().zip(ids).map(|(&score, id)| (score, id, false)));
                model.sort_unstable();
                model.truncate(capacity);
                for _ in 0..3 {
                    let expected = model.iter_mut().find(|entry| !entry.2).map(|entry| { entry.2 = true; entry.1 });
                    prop_assert_eq!(shortlist.take(), expected);
                }
            }
            let found: Vec<_> = shortlist.iter().map(|(id, score)| (score.round() as i16, id)).collect();
            prop_assert_eq!(found, Vec::from_iter(model.iter().map(|entry| (entry.0, entry.1))));
        }
    }

    #[test]
    fn a_filter_ignores_bits_past_its_rows(flags in prop::collection::vec(any::<bool>(), 0..300)) {
        let bits = bitmap(400, |row| flags.get(row).copied().unwrap_or(true));
        let allowed = Allowed::new(&bits, flags.len()).unwrap();
        let expected: Vec<usize> = (0..flags.len()).filter(|&row| flags[row]).collect();
        prop_assert_eq!(allowed.count(), expected.len());
        prop_assert_eq!(&Vec::from_iter(allowed.iter()), &expected);
        prop_assert_eq!(Vec::from_iter((0..400).filter(|&row| allowed.contains(row))), expected);
    }
}
