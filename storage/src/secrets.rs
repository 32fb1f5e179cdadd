use std::{collections::HashMap, fs, io, path::PathBuf};

use weir_crds::{Failure, SecretRef, Setting, Tls};

/// The folder that holds a folder for each Secret, with a file for each key.
#[derive(Clone, Debug)]
pub struct Secrets(pub PathBuf);

#[derive(Clone, Default)]
pub struct Login {
    pub username: Option<String>,
    pub password: Option<String>,
}

impl Secrets {
    /// A `username` that is given takes the place of the Secret's.
    pub fn login(&self, secret: Option<&SecretRef>, username: Option<&String>) -> Result<Login, Failure> {
        let Some(SecretRef { name }) = secret else { return Ok(Login { username: username.cloned(), password: None }) };
        let username = username.cloned().or(self.read(name)?.remove("username"));
        Ok(Login { username, password: Some(self.value(name, "password")?) })
    }

    /// The keys that start with a profile's name and a dot, without those; or with no profile, all.
    pub fn profile(&self, name: &str, profile: Option<&str>) -> Result<HashMap<String, String>, Failure> {
        let keys = self.read(name)?;
        let Some(profile) = profile else { return Ok(keys) };
        let own = |(key, value): (String, _)| Some((key.strip_prefix(profile)?.strip_prefix('.')?.to_owned(), value));
        let keys = Some(keys.into_iter().filter_map(own).collect::<HashMap<_, _>>()).filter(|keys| !keys.is_empty());
        keys.ok_or_else(|| Failure::Fault(format!("Secret `{name}` has no profile `{profile}`")))
    }

    pub fn value(&self, name: &str, key: &str) -> Result<String, Failure> {
        self.read(name)?.remove(key).ok_or_else(|| Failure::Fault(format!("Secret `{name}` has no key `{key}`")))
    }

    pub fn setting(&self, setting: &Setting) -> Result<String, Failure> {
        match setting {
            Setting::Plain(value) => Ok(value.clone()),
            Setting::Secret { name, key } => self.value(name, key),
        }
    }

    /// The keys of a TLS Secret; none if there is none.
    pub fn tls(&self, tls: Option<&Tls>) -> Result<HashMap<String, String>, Failure> {
        let Some(secret) = tls.and_then(|tls| tls.secret_ref.as_ref()) else { return Ok(HashMap::new()) };
        let keys = self.read(&secret.name)?;
        match ["ca.crt", "tls.crt", "tls.key"].map(|key| keys.contains_key(key)) {
            [true, false, false] | [_, true, true] => Ok(keys),
            _ => {
                Err(Failure::Fault(format!("Secret `{}` needs `ca.crt`, or both `tls.crt` and `tls.key`", secret.name)))
            }
        }
    }

    /// Reads a Secret afresh, so that a unit that starts again sees new credentials.
    pub fn read(&self, name: &str) -> Result<HashMap<String, String>, Failure> {
        let folder = self.0.join(name);
        let read = || -> io::Result<HashMap<_, _>> {
            let mut keys = HashMap::new();
            for entry in fs::read_dir(&folder)? {
                let entry = entry?;
                if entry.path().is_file() {
                    let value = String::from_utf8_lossy(&fs::read(entry.path())?).trim().to_owned();
                    keys.insert(entry.file_name().to_string_lossy().into_owned(), value);
                }
            }
            Ok(keys)
        };
        // Kubernetes mounts a Secret that does not exist as an empty folder.
        match read() {
            Ok(keys) if !keys.is_empty() => Ok(keys),
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Failure::Fault(format!("cannot read Secret `{name}`: {error}")))
            }
            _ => Err(Failure::Fault(format!("Secret `{name}` is missing or empty (looked in {})", folder.display()))),
        }
    }
}
