//! What a feed asks for and reports, against a scripted API server.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use kube::{Client, client::Body};
use serde_json::{Value, json};
use tallyard_feed::{Source, refusal_code};
use tallyard_reconciler::api::{Event, Kind, Version};

/// Each step is the versions and tokens that a call must ask for, and the answer's code and lines.
async fn follow(source: Source, script: Vec<(&'static str, u16, Vec<Value>)>, expected: &[&str]) {
    let script = Arc::new(Mutex::new(VecDeque::from(script)));
    let left = script.clone();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        let (wanted, code, lines) = script.lock().unwrap().pop_front().expect("a call too many");
        let matters = |part: &&str| ["resourceVersion", "continue", "watch="].iter().any(|key| part.starts_with(key));
        assert_eq!(request.uri().query().unwrap().split('&').filter(matters).collect::<Vec<_>>().join(" "), wanted);
        let body: String = lines.iter().map(|line| format!("{line}\n")).collect();
        let answer = http::Response::builder().status(code).body(Body::from(body.into_bytes())).unwrap();
        async move {
            // As when a call waits in the API server's queue before it is turned away, or hangs in a proxy.
            let seconds = match code {
                429 => 15,
                504 => 600,
                _ => 0,
            };
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok::<_, Infallible>(answer)
        }
    });
    let events = source.follow(Client::new(server, "default")).take(expected.len()).map(|event| match event {
        Ok(Event::ListStarted(_)) => "started".into(),
        Ok(Event::ListEnded(_, version)) => format!("ended at {version}"),
        Ok(Event::Seen(object)) => object.meta().name.clone(),
        Ok(Event::Deleted(object)) => format!("deleted {}", object.meta().name),
        Err(failure) => format!("{:?} for {:?}", refusal_code(&failure.error), failure.since.elapsed()),
    });
    assert_eq!(events.collect::<Vec<String>>().await, expected);
    assert!(left.lock().unwrap().is_empty());
}

fn object(name: &str, version: u32) -> Value {
    json!({"metadata": {"name": name, "resourceVersion": version.to_string()}})
}

fn page(name: &str, version: u32, token: &str) -> Vec<Value> {
    vec![json!({"metadata": {"resourceVersion": version.to_string(), "continue": token}, "items": [object(name, 1)]})]
}

fn event(change: &str, object: Value) -> Value {
    json!({"type": change, "object": object})
}

#[tokio::test(start_paused = true)]
async fn a_watch_goes_on_from_where_it_was_and_only_a_gap_costs_a_list() {
    let too_old = event("ERROR", json!({"status": "Failure", "code": 410, "message": "too old"}));
    let script = vec![
        ("", 200, page("a", 10, "more")),
        ("continue=more", 200, page("b", 10, "")),
        (
            "watch=true resourceVersion=10",
            200,
            vec![event("ADDED", object("c", 11)), event("BOOKMARK", object("", 20))],
        ),
        ("watch=true resourceVersion=20", 503, vec![]),
        ("watch=true resourceVersion=20", 200, vec![event("DELETED", object("a", 21)), json!("cut off")]),
        ("watch=true resourceVersion=21", 200, vec![too_old]),
        ("", 200, page("d", 30, "")),
    ];
    let expected = [
        "started",
        "a",
        "b",
        "ended at 10",
        "c",
        "Some(503) for 0ns",
        "deleted a",
        "None for 0ns",
        "started",
        "d",
        "ended at 30",
    ];
    follow(Source::of(Kind::Queue), script, &expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fails_halfway_starts_again_and_only_the_first_may_come_from_a_cache() {
    let script = vec![
        ("resourceVersion=7 resourceVersionMatch=NotOlderThan", 200, page("a", 10, "more")),
        ("continue=more", 410, vec![]),
        ("", 200, page("b", 30, "")),
    ];
    let source = Source::of(Kind::Queue).not_older_than(Some(Version(7)));
    follow(source, script, &["started", "a", "Some(410) for 0ns", "started", "b", "ended at 30"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_saw_nothing_of_a_kind_vouches_for_no_cache() {
    let source = Source::of(Kind::Queue).not_older_than(Some(Version(0)));
    follow(source, vec![("", 200, page("a", 10, ""))], &["started", "a", "ended at 10"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_fails_slowly_goes_on_failing_and_then_disowns_its_list() {
    let watch = "watch=true resourceVersion=10";
    let (list, refused) = (("", 200, page("a", 10, "")), (watch, 429, vec![]));
    // A new list is good for as long as the first was, though the feed is still failing.
    let script = vec![list.clone(), refused.clone(), refused, list, (watch, 503, vec![]), (watch, 503, vec![])];
    let mut expected = vec!["started", "a", "ended at 10", "Some(429) for 0ns", "Some(429) for 15.25s"];
    expected.extend(["started", "a", "ended at 10", "Some(503) for 15.25s", "Some(503) for 20.25s"]);
    follow(Source::of(Kind::Queue), script, &expected).await;
}

#[tokio::test(start_paused = true)]
async fn a_gap_straight_after_a_list_is_a_failure() {
    let script = vec![("", 200, page("a", 10, "")), ("watch=true resourceVersion=10", 410, vec![])];
    follow(Source::of(Kind::Queue), script, &["started", "a", "ended at 10", "Some(410) for 0ns", "started"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_hangs_has_been_failing_for_all_of_its_silence() {
    let script = vec![("", 200, page("a", 10, "")), ("watch=true resourceVersion=10", 504, vec![])];
    follow(Source::of(Kind::Queue), script, &["started", "a", "ended at 10", "None for 70s", "started"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_at_once_fails_unless_it_said_something() {
    let script = vec![
        ("", 200, page("a", 10, "")),
        ("watch=true resourceVersion=10", 200, vec![event("BOOKMARK", object("", 20))]),
        ("watch=true resourceVersion=20", 200, vec![]),
        ("watch=true resourceVersion=20", 200, vec![]),
    ];
    follow(Source::of(Kind::Queue), script, &["started", "a", "ended at 10", "None for 0ns", "None for 250ms"]).await;
}
