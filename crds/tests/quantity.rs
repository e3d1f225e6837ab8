use proptest::{prelude::*, test_runner::RngSeed};
use tallyard_crds::quantity::{Limit, MAX_AMOUNT, Quantity, QuantityError, QuantityOrShare, WHOLE};

fn amount(resource: &str, text: &str) -> Result<u128, QuantityError> {
    Quantity(text.into()).amount(resource)
}

#[test]
fn quantities_are_read_exactly_and_rounded_up() {
    for (resource, text, expected) in [
        ("cpu", "2", 2000),
        ("cpu", "0.5", 500),
        ("cpu", ".5", 500),
        ("cpu", "+1.", 1000),
        ("cpu", "1500m", 1500),
        ("cpu", "1n", 1),
        ("cpu", "0.0001", 1),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "0.1Ki", 103),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E", 1_000_000_000_000_000_000),
        ("memory", "1E3", 1000),
        ("memory", "100m", 1),
        ("memory", "1e-2000000000", 1),
        ("memory", "0e2000000000", 0),
        ("memory", "9223372036854775807", MAX_AMOUNT),
        ("memory", "1.0000000000000000000000000000000000000000000000001Ki", 1025),
    ] {
        assert_eq!(amount(resource, text), Ok(expected), "{text}");
    }
}

#[test]
fn wrong_quantities_are_refused_by_kind() {
    for text in ["", ".", "Gi", "5GB", "5gi", "5 Gi", "-1", "1.2.3", "1e", "1K", "true", "５"] {
        assert_eq!(amount("memory", text), Err(QuantityError::Malformed(text.into())));
    }
    for text in ["8Ei", "9223372036854775808", "1e19", "1e2000000000"] {
        assert_eq!(amount("memory", text), Err(QuantityError::TooLarge(text.into())));
    }
}

#[test]
fn shares_lie_between_none_and_all() {
    let limit = |text: &str| QuantityOrShare(Quantity(text.into())).limit("cpu");
    assert_eq!(limit("100%"), Ok(Limit::Share(WHOLE)));
    assert_eq!(limit("12.5%"), Ok(Limit::Share(WHOLE / 8)));
    assert_eq!(limit("3"), Ok(Limit::Amount(3000)));
    for text in ["100.1%", "%", "-1%", "5m%"] {
        assert_eq!(limit(text), Err(QuantityError::NotAShare(text.into())));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn an_amount_reads_back_as_it_was_written(mantissa in 0u128..100_000, shift in 0u32..46, cpu: bool) {
        let resource = if cpu { "cpu" } else { "memory" };
        prop_assert_eq!(Quantity::of(resource, mantissa << shift).amount(resource), Ok(mantissa << shift));
    }

    #[test]
    fn no_text_reads_as_more_than_the_limit(text in "[-+]?[0-9.]{0,70}([KMGTPE]i?|[num%]|e-?[0-9]{1,12})?") {
        prop_assert!(amount("cpu", &text).ok().is_none_or(|amount| amount <= MAX_AMOUNT));
    }
}
