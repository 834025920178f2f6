//! One profile of AWS's shared credentials and config files.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use configparser::ini::Ini;
use hyperslab_core::{Error, Result, ResultExt};

use crate::Keys;
use crate::options::variable;

/// Settings by which other tools get keys from a program or a further service.
const INDIRECT: [&str; 4] = ["role_arn", "credential_process", "sso_session", "sso_start_url"];

type Section = HashMap<String, String>;

pub(super) struct Profile {
    pub name: String,
    credentials: Section,
    config: Section,
}

impl Profile {
    /// The profile of that name, or else the one that the environment names, or else the default.
    pub fn load(name: Option<&str>) -> Result<Self> {
        let named = name.map(str::to_owned).or(variable("AWS_PROFILE")).or(variable("AWS_DEFAULT_PROFILE"));
        let name = named.unwrap_or_else(|| "default".to_owned());
        let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?.remove(&name);
        let mut sections = read("AWS_CONFIG_FILE", "config")?;
        let config = sections.remove(&format!("profile {name}"));
        let config = config.or_else(|| sections.remove("default").filter(|_| name == "default"));
        if credentials.is_none() && config.is_none() && name != "default" {
            return Err(Error::invalid(format_args!("the AWS credentials and config files have no profile {name:?}")));
        }
        let mut config = config.unwrap_or_default();
        // An endpoint for S3 alone is nested under `s3 =`, in the profile or in the `services` section that it names.
        let services = config.get("services").and_then(|services| sections.get(&format!("services {services}")));
        let nested = services.into_iter().chain([&config]).filter_map(|section| section.get("s3"));
        let settings = nested.flat_map(|text| text.lines()).filter_map(|line| line.split_once('='));
        let settings = settings.map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
        let for_s3: Vec<_> = settings.filter(|(key, _)| key == "endpoint_url").take(1).collect();
        config.extend(for_s3);
        Ok(Self { name, credentials: credentials.unwrap_or_default(), config })
    }

    pub fn get(&self, key: &str) -> Option<String> {
        self.credentials.get(key).or(self.config.get(key)).cloned()
    }

    /// Its keys, or an error if it has a way to get them that hyperslab lacks.
    pub fn keys(&self) -> Result<Option<Keys>> {
        let keys = [&self.credentials, &self.config].into_iter().find_map(|section| {
            let (key, secret) =
                (section.get("aws_access_key_id")?.into(), section.get("aws_secret_access_key")?.into());
            Some(Keys { key, secret, token: section.get("aws_session_token").map(Into::into), expires: None })
        });
        match INDIRECT.into_iter().find(|setting| self.get(setting).is_some()) {
            Some(setting) if keys.is_none() || setting == "role_arn" => Err(Error::unsupported(format_args!(
                "{setting} in the AWS profile {:?}; set the variables that `aws configure export-credentials --format \
                 env` prints, or give a function as credentials",
                self.name
            ))),
            _ => Ok(keys),
        }
    }
}

/// The sections of the file that a variable names, or else of the one under `~/.aws`.
fn read(variable_name: &str, file_name: &str) -> Result<HashMap<String, Section>> {
    let path = variable(variable_name).unwrap_or_else(|| format!("~/.aws/{file_name}"));
    let path =
        path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest))).unwrap_or(PathBuf::from(&path));
    let text = match std::fs::read_to_string(&path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => String::new(),
        result => result.at(path.display())?,
    };
    let mut parser = Ini::new_cs();
    parser.set_default_section("");
    parser.set_multiline(true);
    parser.set_inline_comment_symbols(Some(&[]));
    let sections = parser.read(text.trim_start_matches('\u{feff}').to_owned());
    let sections = sections.map_err(Error::invalid).at(path.display())?;
    let filled = |(key, value): (String, Option<String>)| Some((key.to_lowercase(), value.filter(|v| !v.is_empty())?));
    Ok(sections.into_iter().map(|(name, section)| (name, section.into_iter().filter_map(filled).collect())).collect())
}
