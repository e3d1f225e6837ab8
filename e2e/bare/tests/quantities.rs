//! Tallyard's reading of quantities and shares, against the API server's, on seeded text.

use anyhow::Result;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};
use tallyard_bare::{Api, ControlPlane, objects};
use tallyard_crds::quantity::{Limit, MAX_AMOUNT, Quantity, QuantityError, QuantityOrShare, WHOLE};

const CASES: usize = 1000;
const SUFFIXES: [&str; 19] =
    ["", "", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "%", "%"];

/// Mostly well-formed, with a slip of the hand in one of three.
fn text(random: &mut StdRng) -> String {
    let digits = |random: &mut StdRng| -> String {
        let length = *[0, 1, 1, 1, 2, 2, 3, 6, 12, 19, 24].choose(random).unwrap();
        (0..length).map(|_| char::from(*b"000123456789999".choose(random).unwrap())).collect()
    };
    let mut text = digits(random);
    if random.random_bool(0.5) {
        text += &format!(".{}", digits(random));
    }
    text += &match random.random_bool(0.2) {
        true => format!("{}{}", ["e", "E", "e+", "e-", "E-"].choose(random).unwrap(), random.random_range(0..25)),
        false => SUFFIXES.choose(random).unwrap().to_string(),
    };
    if random.random_bool(0.33) {
        let slip = *['+', '-', '.', ',', ' ', 'e', 'i', 'K', 'B', 'm', '%', '0', '５'].choose(random).unwrap();
        text.insert(random.random_range(0..=text.len()), slip);
    }
    text
}

/// What the API server stores, or None if it refuses. A pod's resources are what a ledger must agree with.
async fn stored(api: &Api, object: Value, pointer: &str) -> Result<Option<Value>> {
    match api.create(&object).await {
        Ok(created) => Ok(created.pointer(pointer).cloned()),
        Err(error) => match error.downcast_ref() {
            Some(kube::Error::Api(status)) if [400, 422].contains(&status.code) => Ok(None),
            _ => Err(error),
        },
    }
}

/// Thousandths, from a stored quantity. None is more than a u128 holds. The API server has rounded it to thousandths,
/// and mostly respelt it as a whole number and a suffix.
fn thousandths(stored: &str) -> Option<u128> {
    let (number, suffix) = stored.split_at(stored.find(char::is_alphabetic).unwrap_or(stored.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i32);
    let (tens, twos) = match (position(&["m", "", "k", "M", "G", "T", "P", "E"]), position(&SUFFIXES[11..17])) {
        (Some(decimal), _) => (3 * decimal, 0),
        (_, Some(binary)) => (3, 10 * (binary + 1)),
        _ => (suffix[1..].parse::<i32>().expect(stored) + 3, 0),
    };
    let unit = 10u128.checked_pow((tens - fraction.len() as i32).try_into().expect(stored))?.checked_mul(1 << twos)?;
    format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(unit)
}

#[tokio::test]
async fn a_quantity_is_read_as_the_api_server_reads_it() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let mut random = StdRng::seed_from_u64(1);
    // The API server does not answer for an exponent of many digits. The crate's own tests have those.
    let is_answered = |text: &String| text.split_once(['e', 'E']).is_none_or(|(_, exponent)| exponent.len() <= 4);
    let texts = std::iter::repeat_with(|| text(&mut random)).filter(is_answered);
    let cases: Vec<_> = (0..CASES).map(|number| format!("case-{number}")).zip(texts).collect();
    let read = cases.iter().filter(|(_, text)| Quantity(text.clone()).amount("cpu").is_ok()).count();
    assert!((CASES / 4..CASES * 3 / 4).contains(&read), "{read} of the cases are sound");

    Api::for_each(cases, async |(name, text)| {
        let theirs = stored(plane.api(), objects::pod(&name, &text, "1"), "/spec/containers/0/resources/requests/cpu");
        let theirs = theirs.await?.map(|canonical| canonical.as_str().unwrap().to_owned());
        let (quantity, case) = (Quantity(text.clone()), format!("{text:?}, stored as {theirs:?}"));
        for (resource, per_unit) in [("cpu", 1), ("memory", 1000)] {
            let expected = theirs.as_deref().map(|theirs| Some(thousandths(theirs)?.div_ceil(per_unit)));
            match (quantity.amount(resource), expected) {
                (Ok(ours), Some(Some(theirs))) => assert_eq!(ours, theirs, "{case}"),
                (Ok(ours), _) => panic!("{case}, is read as {ours}"),
                // The API server cuts a binary quantity down to the limit, and lets a decimal one pass it.
                (Err(QuantityError::TooLarge(_)), Some(theirs)) => {
                    assert!(theirs.is_none_or(|theirs| theirs >= MAX_AMOUNT), "{case}")
                }
                (Err(QuantityError::TooLarge(_)), None) => panic!("{case}, is read as too large"),
                // The API server trims spaces, and reads zero into "-0" and into a number without digits.
                (Err(_), Some(theirs)) => assert!(theirs == Some(0) || text.trim() != text, "{case}, is not read"),
                (Err(_), None) => {}
            }
        }

        // The schema's pattern admits the forms that the parser knows, and no others.
        let queue = objects::queue(&name, json!({"max": {"cpu": text}}));
        let is_admitted = stored(plane.api(), queue, "/spec").await?.is_some();
        let percent = text.strip_suffix('%').map(|percent| percent.parse::<f64>().ok());
        match QuantityOrShare(quantity).limit("cpu") {
            Ok(limit) => {
                assert!(is_admitted, "{text:?} is read, and refused at apply");
                if let Limit::Share(parts) = limit {
                    let exact = percent.flatten().unwrap() / 100.0 * f64::from(WHOLE);
                    assert!((-0.001..=1.0).contains(&(f64::from(parts) - exact)), "{text:?} is read as {parts}");
                }
            }
            Err(QuantityError::Malformed(_)) => assert!(!is_admitted, "{text:?} is admitted, and not read"),
            Err(QuantityError::NotAShare(_)) => {
                assert!(!is_admitted || percent.flatten().unwrap() >= 100.0, "{text:?} is admitted, and not read")
            }
            Err(QuantityError::TooLarge(_)) => assert!(is_admitted, "{text:?} is refused at apply for its form"),
        }
        Ok(())
    })
    .await
}
