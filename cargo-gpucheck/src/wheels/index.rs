//! Finds a wheel's address on an index page (PEP 503), or in a folder.

use std::fs;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::curl::{self, Failure};
use super::settings::Place;
use super::{Settings, Wheel};

const MAX_PAGE_BYTES: u64 = 64 << 20;

/// `scratch` is a file that the page may be saved in.
pub(super) fn find(wheel: &Wheel, place: &Place, settings: &Settings, scratch: &Path) -> Result<String, Failure> {
    let absent = || Failure::Transfer("it is not there".to_owned());
    let base = as_url(place.address());
    let base = base.trim_end_matches('/');
    let page = match (place, base.starts_with("file:")) {
        (Place::Index(_), false) => format!("{base}/{}/", wheel.project),
        (Place::Index(_), true) => format!("{base}/{}/index.html", wheel.project),
        (Place::Links(_), true) if !base.ends_with(".html") => {
            let is_there =
                place.address().starts_with("file:") || Path::new(place.address()).join(&wheel.file).exists();
            return is_there.then(|| format!("{base}/{}", wheel.file)).ok_or_else(absent);
        }
        (Place::Links(address), _) => as_url(address),
    };
    let redirected = curl::download(&page, scratch, MAX_PAGE_BYTES, settings, &mut |_| {})?;
    let html = fs::read(scratch).map_err(|error| Failure::Transfer(error.to_string()))?;
    let link = link_to(&wheel.file, &String::from_utf8_lossy(&html)).ok_or_else(absent)?;
    Ok(with_login_of(&page, &resolve(&redirected, &link)))
}

/// An address that is fit to print.
pub(super) fn without_secrets(address: &str) -> String {
    let Some(url) = Url::parse(address) else { return address.to_owned() };
    format!("{}://{}{}", url.scheme, url.host, url.path())
}

pub(super) struct Url<'a> {
    scheme: &'a str,
    /// With its `@`, or empty.
    login: &'a str,
    /// With its port.
    pub(super) host: &'a str,
    rest: &'a str,
}

impl<'a> Url<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphabetic());
        let (scheme, rest) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme))?;
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (login, host) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        Some(Self { scheme, login, host, rest })
    }

    fn path(&self) -> &'a str {
        self.rest.split('?').next().unwrap_or_default()
    }
}

fn as_url(address: &str) -> String {
    if Url::parse(address).is_some() {
        return address.to_owned();
    }
    let path = std::path::absolute(address).unwrap_or_else(|_| address.into());
    const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.');
    format!("file://{}", percent_encode(path.as_os_str().as_encoded_bytes(), IN_PATH))
}

fn link_to(file: &str, html: &str) -> Option<String> {
    let lower = html.to_ascii_lowercase();
    let mut links = lower.match_indices("href").filter_map(|(at, name)| {
        let value = html[at + name.len()..].trim_start().strip_prefix('=')?.trim_start();
        let link = match value.strip_prefix(['"', '\'']) {
            Some(quoted) => quoted.split(&value[..1]).next(),
            None => value.split([' ', '>']).next(),
        };
        link?.split('#').next()
    });
    let link = links.find(|link| link.split('?').next().and_then(|path| path.rsplit('/').next()) == Some(file))?;
    Some(link.replace("&amp;", "&"))
}

/// curl itself removes `..` from a path.
fn resolve(page: &str, link: &str) -> String {
    let (Some(page), None) = (Url::parse(page), Url::parse(link)) else { return link.to_owned() };
    let (scheme, host) = (page.scheme, page.host);
    if link.starts_with("//") {
        format!("{scheme}:{link}")
    } else if link.starts_with('/') {
        format!("{scheme}://{host}{link}")
    } else {
        format!("{scheme}://{host}{}/{link}", page.path().rsplit_once('/').map_or("", |(folder, _)| folder))
    }
}

/// The index's login serves its own files, and goes to no other host.
fn with_login_of(index: &str, file: &str) -> String {
    match (Url::parse(index), Url::parse(file)) {
        (Some(index), Some(file)) if (index.scheme, index.host, "") == (file.scheme, file.host, file.login) => {
            format!("{}://{}{}{}", file.scheme, index.login, file.host, file.rest)
        }
        _ => file.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_resolve_as_in_a_browser_and_keep_the_login_at_home() {
        let page = "https://me:p@ss@a.test/simple/x/";
        for (anchor, expected) in [
            (r#"<a href="../../f/x.whl#sha256=1">"#, "https://me:p@ss@a.test/simple/x/../../f/x.whl"),
            ("<A HREF = '/f/x.whl?a=1&amp;b=2'>", "https://me:p@ss@a.test/f/x.whl?a=1&b=2"),
            ("<a href=//b.test/x.whl>", "https://b.test/x.whl"),
            (r#"<a href="http://a.test/x.whl">"#, "http://a.test/x.whl"),
        ] {
            let link = link_to("x.whl", &format!(r#"é href <a href="/not-x.whl">x.whl</a>{anchor}"#)).unwrap();
            assert_eq!(with_login_of(page, &resolve(page, &link)), expected);
        }
        assert_eq!(without_secrets("https://me:p@ss@a.test/simple?token=1"), "https://a.test/simple");
    }
}
