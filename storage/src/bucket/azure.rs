use std::{collections::HashMap, sync::Arc};

use object_store::{
    ObjectStore,
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
};
use weir_crds::Failure;

use super::{Opening, built, check_endpoint, environment, plain_name, printable};

const ACCOUNT: &str = "AZURE_STORAGE_ACCOUNT";
/// Each is told by its shape, and not by its name.
const CREDENTIALS: [&str; 6] = [
    "AZURE_STORAGE_CONNECTION_STRING",
    "AZURE_STORAGE_SHARED_KEY",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_SAS_TOKEN",
    "AZURE_STORAGE_TOKEN",
    "token",
];

pub fn open(opening: Opening) -> Result<Arc<dyn ObjectStore>, Failure> {
    let (access, keys) = (opening.access, opening.keys(&CREDENTIALS[..5])?);
    let given = access.connection_string.as_ref().map(|setting| opening.secrets.setting(setting)).transpose()?;
    let credential = given.as_ref().or(CREDENTIALS.iter().find_map(|name| keys.get(*name)));
    let parts = credential.map(|text| printable(text).map(parts_of)).transpose()?.unwrap_or_default();
    let part = |name| parts.get(name).map(|value| value.to_string());

    let mut builder =
        if access.workload_identity { MicrosoftAzureBuilder::from_env() } else { MicrosoftAzureBuilder::new() };
    builder = match (part("AccountKey"), part("SharedAccessSignature"), part("Bearer")) {
        (Some(key), ..) => builder.with_access_key(key),
        (_, Some(signature), _) => builder.with_config(AzureConfigKey::SasKey, signature),
        (.., Some(token)) => builder.with_bearer_token_authorization(token),
        _ => builder.with_skip_signature(opening.is_anonymous("a shared key, a token or a connection string")?),
    };
    let endpoint = access.endpoint.clone().or(part("BlobEndpoint"));
    let account =
        access.account.clone().or(part("AccountName")).or(keys.get(ACCOUNT).cloned()).or(environment(ACCOUNT));
    // Only a shared key signs with the account's name.
    let account = account.or(part("BlobEndpoint").filter(|_| part("AccountKey").is_none()).map(|_| String::new()));
    let account = account.ok_or_else(|| Failure::Fault(format!("Azure needs `account`, or {ACCOUNT}")))?;
    let account = plain_name("an Azure account", &account)?;
    let endpoint = endpoint.or(part("EndpointSuffix").map(|suffix| format!("https://{account}.blob.{suffix}")));
    builder = builder.with_client_options(opening.client(endpoint.as_deref())?);
    if let Some(url) = endpoint.and_then(|endpoint| check_endpoint(&endpoint).ok()) {
        // An emulator takes the account from the path.
        let is_emulator =
            url.path() == "/" && (url.scheme() == "http" || url.domain().is_none_or(|it| !it.contains('.')));
        builder = builder
            .with_endpoint(format!("{url}{}", if is_emulator { account } else { "" }).trim_end_matches('/').into());
    }
    // The client's own messages quote part of a key, and do not say what it is.
    built(builder.with_account(account).with_container_name(opening.bucket).with_retry(opening.retry()).build())
        .map_err(|failure| match (part("AccountKey"), part("SharedAccessSignature")) {
            (Some(_), _) => Failure::fault("the Azure credential is no token, and as a shared key is not base64"),
            (_, Some(_)) => Failure::fault("the SAS token is not a query of the form `name=value&…`"),
            _ => failure,
        })
}

/// Any credential, as the parts of a connection string.
fn parts_of(text: &str) -> HashMap<&str, &str> {
    let parts: HashMap<_, _> = text.split(';').filter_map(|part| part.trim().split_once('=')).collect();
    match text {
        _ if ["AccountName", "BlobEndpoint"].iter().any(|name| parts.contains_key(name)) => parts,
        _ if text.split(['?', '&']).any(|part| part.starts_with("sig=")) => [("SharedAccessSignature", text)].into(),
        _ if text.contains('.') => [("Bearer", text)].into(),
        _ => [("AccountKey", text)].into(),
    }
}
