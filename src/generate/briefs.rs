//! The briefs given to `new`: found and downloaded first, and copied once the project exists.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use reqwest::Url;
use walkdir::WalkDir;

use super::commit::Interrupt;
use super::plan::Undo;
use crate::error::user_error;
use crate::store::DATA_LAKE;
use crate::text;

/// For what is downloaded or piped in. A file on disk may be of any size.
const STREAM_LIMIT: u64 = 256 << 20;
const FILE_LIMIT: usize = 100_000;
const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// A brief written just now is taken for one that is still being copied, so ours are dated back.
const SETTLED: Duration = Duration::from_secs(60);

enum Content {
    /// Each file's path within the brief, which is empty for a lone file, and where it is now.
    OnDisk(Vec<(PathBuf, PathBuf)>),
    Received(File),
}

pub struct Briefs {
    root: PathBuf,
    entries: Vec<(OsString, Content)>,
    /// Links and special files inside folders, which are not copied.
    pub skipped: Vec<PathBuf>,
}

impl Briefs {
    pub fn for_project(root: &Path) -> Self {
        Self { root: root.to_owned(), entries: Vec::new(), skipped: Vec::new() }
    }

    /// Their names in `data_lake/`.
    pub fn names(&self) -> impl Iterator<Item = &OsStr> {
        self.entries.iter().map(|(name, _)| name.as_os_str())
    }

    /// Whether the project will have no brief at all.
    pub fn is_empty(&self) -> bool {
        let mut present = self.root.join(DATA_LAKE).read_dir().into_iter().flatten().flatten();
        self.entries.is_empty() && present.all(|entry| entry.file_name().as_encoded_bytes().starts_with(b"."))
    }

    pub fn add_goal(&mut self, goal: &str) -> Result<()> {
        self.receive("goal.md".as_ref(), "the goal", format!("{}\n", goal.trim()).as_bytes())
    }

    /// A file, a folder, `-`, a URL or an arXiv id.
    pub fn add(&mut self, given: &Path) -> Result<()> {
        if given == Path::new("-") {
            return self.receive("brief.md".as_ref(), "standard input", io::stdin().lock());
        }
        let unreadable = |error: io::Error| {
            user_error(
                format!("cannot read the brief {}: {error}", given.display()),
                "give a file, a folder, a URL, an arXiv id or `-`; for a goal in words, use --goal",
            )
        };
        let metadata = match given.metadata() {
            Ok(metadata) => metadata,
            Err(error) => return self.download(given.to_str().and_then(address).ok_or_else(|| unreadable(error))?),
        };
        if !metadata.is_file() && !metadata.is_dir() {
            return self.receive("brief.md".as_ref(), &given.to_string_lossy(), File::open(given).map_err(unreadable)?);
        }
        let real = given.canonicalize().map_err(unreadable)?;
        if real.starts_with(self.root.join(DATA_LAKE)) {
            return Ok(());
        }
        let files = self.list(&real)?;
        if files.is_empty() {
            return Err(user_error(
                format!("the brief {} holds no files", given.display()),
                "check that it is the right folder",
            ));
        }
        self.push(given.file_name().or(real.file_name()).unwrap_or("brief".as_ref()), Content::OnDisk(files));
        Ok(())
    }

    fn list(&mut self, top: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
        let mut files = Vec::new();
        let walk = WalkDir::new(top).into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != ".git" && entry.path() != self.root) {
            let entry = entry.with_context(|| format!("cannot read the brief {}", top.display()))?;
            if entry.file_type().is_file() {
                files.push((entry.path().strip_prefix(top)?.to_owned(), entry.into_path()));
            } else if !entry.file_type().is_dir() {
                self.skipped.push(entry.into_path());
            }
            if files.len() > FILE_LIMIT {
                let what = format!("the brief {} is past the limit of {FILE_LIMIT} files", top.display());
                return Err(user_error(what, "give only the part that matters"));
            }
        }
        Ok(files)
    }

    fn download(&mut self, url: Url) -> Result<()> {
        // Without the password and the query, either of which may be a secret.
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
        let failed = |cause: String| {
            user_error(
                format!("cannot download {shown}: {cause}"),
                "check the address, or save the file and pass its path",
            )
        };
        let client = reqwest::blocking::Client::builder()
            .user_agent(concat!("scaffold/", env!("CARGO_PKG_VERSION")))
            .timeout(SILENCE_LIMIT);
        let response = client
            .build()
            .and_then(|client| client.get(url).send()?.error_for_status())
            .map_err(|error| failed(anyhow::Error::from(error.without_url()).root_cause().to_string()))?;
        if response.content_length().is_some_and(|length| length > STREAM_LIMIT) {
            return Err(too_large(&shown));
        }
        let header =
            |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let name = download_name(response.url(), header("content-disposition"), header("content-type"));
        self.receive(name.as_ref(), &shown, response)
    }

    fn receive(&mut self, name: &OsStr, origin: &str, stream: impl Read) -> Result<()> {
        let mut file = tempfile::tempfile()?;
        let length = io::copy(&mut stream.take(STREAM_LIMIT + 1), &mut file)
            .map_err(|error| user_error(format!("cannot read {origin} to its end: {error}"), "try again"))?;
        match length {
            0 => {
                return Err(user_error(
                    format!("the brief from {origin} is empty"),
                    "give one that says what you want",
                ));
            }
            1..=STREAM_LIMIT => self.push(name, Content::Received(file)),
            _ => return Err(too_large(origin)),
        }
        Ok(())
    }

    /// A second `notes.md` becomes `notes-2.md`.
    fn push(&mut self, name: &OsStr, content: Content) {
        let numbered = |number: usize| {
            let mut numbered = Path::new(name).file_stem().unwrap_or(name).to_owned();
            numbered.push(format!("-{number}"));
            numbered.extend(Path::new(name).extension().into_iter().flat_map(|ending| [".".as_ref(), ending]));
            numbered
        };
        let is_free = |name: &OsString| {
            self.names().all(|taken| !taken.eq_ignore_ascii_case(name))
                && self.root.join(DATA_LAKE).join(name).symlink_metadata().is_err()
        };
        let free =
            std::iter::once(name.to_owned()).chain((2..).map(numbered)).find(is_free).expect("the numbers never end");
        self.entries.push((free, content));
    }

    pub(super) fn copy_in(&self, undo: &mut Undo, interrupt: &Interrupt) -> Result<()> {
        let lake = self.root.join(DATA_LAKE);
        for (name, content) in &self.entries {
            let top = lake.join(name);
            undo.will_create(top.clone());
            match content {
                Content::Received(file) => {
                    copy(file, &top).with_context(|| format!("cannot write {}", top.display()))?
                }
                Content::OnDisk(files) => {
                    for (within, from) in files {
                        interrupt.check()?;
                        let to: PathBuf = top.components().chain(within.components()).collect();
                        let copied = File::open(from).and_then(|file| copy(&file, &to));
                        copied.with_context(|| format!("cannot copy the brief {}", from.display()))?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn copy(mut from: &File, to: &Path) -> io::Result<()> {
    use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
    to.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mode = from.metadata()?.permissions().mode() & 0o777 | 0o600;
    let mut copy = File::options().write(true).create_new(true).mode(mode).open(to)?;
    from.rewind()?;
    io::copy(&mut from, &mut copy)?;
    copy.set_modified(SystemTime::now() - SETTLED)
}

fn too_large(origin: &str) -> anyhow::Error {
    user_error(
        format!("{origin} is past the limit of {}", text::size(STREAM_LIMIT)),
        "save it as a file and pass its path",
    )
}

/// Where to download a brief from. For arXiv that is the paper, and not its abstract's page.
fn address(given: &str) -> Option<Url> {
    let prefix = r"arxiv:\s*|(?:https?://)?(?:www\.)?arxiv\.org/(?:abs|pdf)/";
    let id = r"(?:\d\d(?:0[1-9]|1[0-2])\.\d{4,5}|[a-z-]+(?:\.[a-z]{2})?/\d{7})(?:v\d+)?";
    let paper = regex::Regex::new(&format!(r"(?i)^(?:(?:{prefix})({id})(?:\.pdf)?/?(?:[?#].*)?|({id}))$"))
        .expect("a valid pattern");
    match paper.captures(given).and_then(|found| found.get(1).or(found.get(2))) {
        Some(id) => Url::parse(&format!("https://arxiv.org/pdf/{}", id.as_str())).ok(),
        None => Url::parse(given).ok().filter(|url| matches!(url.scheme(), "http" | "https")),
    }
}

/// A plain file name, whatever the server says, with the ending by which the client knows how to read it.
fn download_name(url: &Url, disposition: &str, content_type: &str) -> String {
    let offered = disposition.split(';').find_map(|part| part.trim().strip_prefix("filename="));
    let segment = url.path_segments().and_then(|mut segments| segments.rfind(|segment| !segment.is_empty()));
    let name = offered.map(|name| name.trim_matches('"')).or(segment).unwrap_or_default();
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().trim_start_matches(['.', '-', ' ']);
    let mut name: String = name.chars().filter(|c| !c.is_control()).collect();
    while name.len() > 200 {
        name.remove(0);
    }
    let endings: &[&str] = match content_type.split(';').next().unwrap_or_default().trim() {
        "application/pdf" => &[".pdf"],
        "application/vnd.openxmlformats-officedocument.wordprocessingml.document" => &[".docx"],
        "image/png" => &[".png"],
        "image/jpeg" => &[".jpg", ".jpeg"],
        "text/html" => &[".html", ".htm"],
        "text/markdown" if !name.contains('.') => &[".md"],
        "text/plain" if !name.contains('.') => &[".txt"],
        _ => &[""],
    };
    let stem = if name.is_empty() { "brief" } else { &name };
    let has_ending = endings.iter().any(|ending| stem.to_lowercase().ends_with(ending));
    format!("{stem}{}", if has_ending { "" } else { endings[0] })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arxiv_reference_stands_for_the_paper() {
        for (given, expected) in [
            ("1706.03762", Some("https://arxiv.org/pdf/1706.03762")),
            ("arXiv:1706.03762v7", Some("https://arxiv.org/pdf/1706.03762v7")),
            ("https://arxiv.org/abs/1706.03762?context=cs", Some("https://arxiv.org/pdf/1706.03762")),
            ("arxiv.org/pdf/1706.03762.pdf", Some("https://arxiv.org/pdf/1706.03762")),
            ("hep-th/9711200", Some("https://arxiv.org/pdf/hep-th/9711200")),
            ("https://example.com/1706.03762", Some("https://example.com/1706.03762")),
            ("1706.03762.pdf", None),
            ("2026.1225", None),
            ("file:///notes.md", None),
        ] {
            assert_eq!(address(given).as_ref().map(Url::as_str), expected, "{given}");
        }
    }

    #[test]
    fn a_download_gets_a_plain_name_with_the_right_ending() {
        for (path, disposition, content_type, expected) in [
            ("/pdf/1706.03762", "", "application/pdf", "1706.03762.pdf"),
            ("/R%C3%A9sum%C3%A9%201.md?key=1", "", "text/plain; charset=utf-8", "Résumé 1.md"),
            ("/", "", "text/html", "brief.html"),
            ("/export", "attachment; filename=\"../../Plan.PDF\"", "application/pdf", "Plan.PDF"),
            ("/..%2F.gitignore", "", "", "gitignore"),
        ] {
            let url = Url::parse(&format!("https://example.com{path}")).unwrap();
            assert_eq!(download_name(&url, disposition, content_type), expected);
        }
    }
}
