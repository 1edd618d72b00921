use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const DECIMAL: Kind = Kind::Decimal { digits: None };

fn encoded(kind: Kind, text: &str) -> Option<Vec<u8>> {
    let mut row = RowBuilder::default();
    row.start(Flag::Upsert, 1);
    row.push_text(kind, text).then(|| fields(row.open_body()).next().flatten().unwrap().to_vec())
}

fn respelled(kind: Kind, text: &str) -> Option<String> {
    Value::decode(kind, Some(&encoded(kind, text)?)).unwrap().to_text()
}

/// `exact 1`, `nearest 1` or `unfit`.
fn fitted(kind: Kind, text: &str, column: &ColumnType) -> String {
    let (bytes, mut row) = (encoded(kind, text).unwrap(), RowBuilder::default());
    row.start(Flag::Upsert, 1);
    let word = match fit(Value::decode(kind, Some(&bytes)).unwrap(), column, &mut row) {
        Fit::Exact => "exact",
        Fit::Nearest(_) => "nearest",
        Fit::Unfit(_) => return format!("unfit{}", "!".repeat(row.open_body().len())),
    };
    let landed = texts([column.kind].into_iter(), fields(row.open_body())).unwrap().remove(0);
    format!("{word} {}", landed.as_deref().unwrap_or("NULL"))
}

#[test]
fn text_is_read_in_other_engines_forms_and_written_in_postgresqls() {
    for (kind, text, expected) in [
        (DECIMAL, "1.50e3", Some("1500")),
        (DECIMAL, "-0.00", Some("0.00")),
        (DECIMAL, "1e-7", Some("0.0000001")),
        (DECIMAL, "-inf", Some("-Infinity")),
        (DECIMAL, "1.2.3", None),
        (DECIMAL, "1e999999", None),
        (Kind::Date, "0001-12-31 BC", Some("0001-12-31 BC")),
        (Kind::Date, "5874897-12-31", Some("5874897-12-31")),
        (Kind::Date, "2023-02-29", None),
        (Kind::Time, "24:00", Some("24:00:00")),
        (Kind::Time, "00:00:00.0000001", None),
        (Kind::TimestampTz, "2024-03-01T00:30:00.250+05:30", Some("2024-02-29 19:00:00.25+00")),
        (Kind::Int16, "32768", None),
        (Kind::Bytes, "00FF", Some("\\x00ff")),
    ] {
        assert_eq!(respelled(kind, text).as_deref(), expected, "{text}");
    }
}

#[test]
fn a_value_is_exact_nearest_or_unfit() {
    let plain = |kind| ColumnType::new("", kind);
    let limited = |kind, limits| plain(kind).limited(limits);
    let money = plain(Kind::Decimal { digits: Some((4, 2)) });
    let dates = limited(Kind::Date, Limits { range: Some(YEARS_1_TO_9999_DAYS), ..Limits::default() });
    let utf16 = limited(Kind::TEXT, Limits { max_length: Some((3, LengthUnit::Utf16)), ..Limits::default() });
    let millis = limited(Kind::Timestamp, Limits { second_digits: Some(3), ..Limits::default() });
    let until_2000 = limited(Kind::Timestamp, Limits { last_finite: Some(0), ..Limits::default() });
    let finite = Limits { no_nan: true, no_infinity: true, ..Limits::default() };
    for (kind, text, column, expected) in [
        (DECIMAL, "99.990", &money, "exact 99.990"),
        (DECIMAL, "-1.005", &money, "nearest -1.01"),
        (DECIMAL, "99.995", &money, "nearest 99.99"),
        (DECIMAL, "100", &money, "nearest 99.99"),
        (DECIMAL, "7.00", &plain(Kind::Int16), "exact 7"),
        (DECIMAL, "1e30", &plain(Kind::Int64), "nearest 9223372036854775807"),
        (Kind::Int64, "9007199254740993", &plain(Kind::Float64), "nearest 9.007199254740992e15"),
        (Kind::Float64, "NaN", &limited(Kind::Float64, finite), "nearest NULL"),
        (Kind::Float64, "NaN", &limited(Kind::Float64, Limits { not_null: true, ..finite }), "unfit"),
        (Kind::Date, "infinity", &dates, "nearest 9999-12-31"),
        (Kind::Date, "0001-01-01", &dates, "exact 0001-01-01"),
        (Kind::Timestamp, "1999-12-31 23:59:59.9999", &millis, "nearest 1999-12-31 23:59:59.999"),
        (Kind::Timestamp, "2000-01-01 00:00:00.000001", &until_2000, "nearest 2000-01-01 00:00:00"),
        (Kind::Timestamp, "infinity", &until_2000, "exact infinity"),
        (Kind::Date, "2000-01-02", &until_2000, "nearest 2000-01-01 00:00:00"),
        (Kind::TEXT, "🦀a", &utf16, "exact 🦀a"),
        (Kind::TEXT, "🦀🦀", &utf16, "nearest 🦀"),
        (Kind::TEXT, "seven", &plain(Kind::Int32), "unfit"),
        (Kind::TEXT, "{", &plain(Kind::Json), "unfit"),
    ] {
        assert_eq!(fitted(kind, text, column), expected, "{text}");
    }
}

#[test]
fn a_row_keeps_its_hash_when_a_column_is_widened_or_added_empty() {
    let hash = |row: &[(Kind, Option<&str>)]| {
        let mut digest = Digest::default();
        for (kind, text) in row {
            digest.add(&ColumnType::new("", *kind), text.and_then(|text| encoded(*kind, text)).as_deref()).unwrap();
        }
        digest.finish()
    };
    let before = hash(&[(Kind::Int32, Some("7")), (Kind::TEXT, Some("a"))]);
    assert_eq!(before, hash(&[(DECIMAL, Some("7.0")), (Kind::TEXT, Some("a")), (Kind::Date, None)]));
    assert_ne!(before, hash(&[(Kind::Int32, Some("7")), (Kind::TEXT, None), (Kind::TEXT, Some("a"))]));
    // Targets store these hashes, so the encoding must stay.
    assert_eq!(before, xxhash_rust::xxh3::xxh3_128(b"\0\x01\0\0\0\x017\0\x02\0\0\0\x01a"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_decimal_keeps_every_digit(text in "-?[1-9][0-9]{0,45}(\\.[0-9]{1,45})?|0\\.[0-9]{1,45}") {
        prop_assert_eq!(respelled(DECIMAL, &text), Some(text));
    }

    #[test]
    fn a_decimal_within_the_digits_is_one_that_fits_exactly(
        text in "-?[019]{1,6}(\\.[019]{1,6})?|NaN|-?Infinity",
        digits in (1..9u32, -2..6i32),
    ) {
        let finite = Limits { no_nan: true, no_infinity: true, ..Limits::default() };
        let column = ColumnType::new("", Kind::Decimal { digits: Some(digits) }).limited(finite);
        let is_exact = fitted(DECIMAL, &text, &column).starts_with("exact");
        prop_assert_eq!(Passing::between(DECIMAL, &column).includes(&encoded(DECIMAL, &text).unwrap()), is_exact);
    }

    #[test]
    fn a_timestamp_that_passes_is_one_that_fits_exactly(
        micros in prop_oneof![-12..12_i64, Just(i64::MIN), Just(i64::MAX)],
        range in proptest::option::of((-10..0_i64, 0..10_i64)),
        last_finite in proptest::option::of(0..10_i64),
        second_digits in proptest::option::of(Just(5_u8)),
    ) {
        let limits = Limits { range, last_finite, second_digits, ..Limits::default() };
        let column = ColumnType::new("", Kind::Timestamp).limited(limits);
        let is_exact = fit(Value::Timestamp(micros), &column, &mut RowBuilder::default()) == Fit::Exact;
        let passes = Passing::between(Kind::Timestamp, &column).includes(&micros.to_be_bytes());
        prop_assert!(is_exact || !passes);
        prop_assert!(passes || !is_exact || second_digits.is_some() || micros == i64::MAX);
    }

    #[test]
    fn a_decimal_is_scaled_exactly_or_not_at_all(
        sign in "-?",
        digits in "0{0,5}[0-9]{1,32}0{0,9}",
        exponent in -14..6_i32,
        scale in -3..14_i32,
    ) {
        let bytes = encoded(DECIMAL, &format!("{sign}{digits}e{exponent}")).unwrap();
        let number = Numeric::decode(&bytes).unwrap();

        let significant = digits.trim_matches('0');
        let lowest = exponent + (digits.len() - digits.trim_end_matches('0').len()) as i32;
        let span = (!significant.is_empty()).then(|| (lowest + significant.len() as i32 - 1, lowest));
        prop_assert_eq!(number.span(), span);

        let whole = |zeros| format!("{sign}{significant}{}", "0".repeat(zeros)).parse::<i128>().ok();
        let scaled = if span.is_none() { Some(0) } else { usize::try_from(lowest + scale).ok().and_then(whole) };
        prop_assert_eq!(number.scaled(scale), scaled);
    }

    #[test]
    fn a_moment_survives_its_text(micros in -211_813_488_000_000_000..9_223_371_331_200_000_000_i64) {
        let text = Value::TimestampTz(micros).to_text().unwrap();
        prop_assert_eq!(encoded(Kind::TimestampTz, &text), Some(micros.to_be_bytes().to_vec()));
    }
}
