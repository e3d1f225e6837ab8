//! Keeps other web pages from reading the dashboard, which sees the cluster with its user's rights.

use axum::{
    extract::Request,
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, HeaderValue, StatusCode, uri::Authority};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

pub async fn admit(request: Request, next: Next) -> Response {
    let mut response = match refusal(request.uri().path(), request.headers()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(path: &str, headers: &HeaderMap) -> Option<&'static str> {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // Another site's name can be made to resolve to this machine. Any port will do, for the sake of `ssh -L`.
    let is_local = |host: &&str| {
        !host.contains('@')
            && host.parse().is_ok_and(|host: Authority| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host()))
    };
    let Some(host) = header("host").filter(is_local) else { return Some("the Host is not this machine's loopback\n") };
    let is_foreign = header("origin").is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
        // A link from elsewhere may open the page, which holds no data itself.
        || (path != "/" && header("sec-fetch-site").is_some_and(|site| !["same-origin", "none"].contains(&site)));
    is_foreign.then_some("other pages may not read the dashboard\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_dashboards_own_page_and_local_programs_are_admitted() {
        for (path, host, other, is_admitted) in [
            ("/view/0", Some("127.0.0.1:8088"), None, true),
            ("/view/0", Some("localhost:9000"), Some(("origin", "http://localhost:9000")), true),
            ("/view/0", Some("localhost:8088"), Some(("sec-fetch-site", "same-origin")), true),
            ("/", Some("localhost:8088"), Some(("sec-fetch-site", "cross-site")), true),
            ("/view/0", Some("localhost:8088"), Some(("sec-fetch-site", "same-site")), false),
            ("/view/0", Some("localhost:8088"), Some(("origin", "http://localhost:3000")), false),
            ("/view/0", Some("localhost:8088"), Some(("origin", "null")), false),
            ("/", Some("localhost.example:8088"), None, false),
            ("/", Some("example@localhost"), None, false),
            ("/", None, None, false),
        ] {
            let pairs = host.map(|host| ("host", host)).into_iter().chain(other);
            let headers = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(refusal(path, &headers).is_none(), is_admitted, "{path} {headers:?}");
        }
    }
}
