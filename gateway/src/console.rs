//! The console's files, which are built into the binary. They hold no data, so they need no token.

use axum::{
    http::{Uri, header::*},
    response::{IntoResponse, Response},
};
use include_dir::{Dir, include_dir};

use crate::ApiError;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../console/dist");

const PAGE: &str = "index.html";
const UNBUILT: &str =
    "This binary has no console. Run `make console` in Weir's source, which needs Node, and build it again.";
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-__NONCE__'; img-src 'self' data:; \
                      font-src 'self'; connect-src 'self'; worker-src 'self'; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";
const TYPES: [(&str, &str); 5] = [
    (".js", "text/javascript"),
    (".css", "text/css"),
    (".svg", "image/svg+xml"),
    (".png", "image/png"),
    (".woff2", "font/woff2"),
];

/// What to tell the user of a binary that was built without Node.
pub fn missing_console() -> Option<&'static str> {
    (!FILES.contains(PAGE)).then_some(UNBUILT)
}

pub async fn file(uri: Uri) -> Result<Response, ApiError> {
    let path = Some(uri.path().trim_start_matches('/')).filter(|path| !path.is_empty()).unwrap_or(PAGE);
    let missing = || ApiError::not_found(if path == PAGE { UNBUILT } else { "there is no such route" });
    let (file, guards) = (
        FILES.get_file(path).ok_or_else(missing)?,
        [(X_CONTENT_TYPE_OPTIONS, "nosniff"), (REFERRER_POLICY, "no-referrer")],
    );
    if path == PAGE {
        // The code editor adds styles of its own, which only this page's nonce lets by.
        let nonce = uuid::Uuid::new_v4().simple().to_string();
        let [page, policy] =
            [file.contents_utf8().unwrap_or_default(), POLICY].map(|it| it.replace("__NONCE__", &nonce));
        let headers = [
            (CONTENT_TYPE, "text/html; charset=utf-8"),
            (CACHE_CONTROL, "no-store"),
            (CONTENT_SECURITY_POLICY, &policy),
        ];
        return Ok((guards, headers, page).into_response());
    }
    let (_, kind) = TYPES.into_iter().find(|(ending, _)| path.ends_with(ending)).ok_or_else(missing)?;
    let cache = if path.starts_with("assets/") { "max-age=31536000, immutable" } else { "no-cache" };
    Ok((guards, [(CONTENT_TYPE, kind), (CACHE_CONTROL, cache)], file.contents()).into_response())
}
