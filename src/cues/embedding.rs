//! Sentence embeddings with all-MiniLM-L6-v2, in process. Only [`fetch`] uses the network.

use std::cell::Cell;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use rten_text::Tokenizer;
use serde::{Deserialize, Serialize};

use super::scope::Scope;
use crate::error::user_error;
use crate::store::config::Config;
use crate::store::{self, Project, cache};
use crate::{sys, text};

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
const TOKENIZER: &str = "tokenizer.json";
/// Each file, with its size and SHA-256. The weights come last, so a folder that has them is complete.
const FILES: [(&str, u64, &str); 2] = [
    (TOKENIZER, 711_661, "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    ("onnx/model_quantized.onnx", 22_972_370, "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"),
];
/// Where the weights may be in a folder that the user names.
const WEIGHTS: [&str; 4] = ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];
const TOKEN_LIMIT: usize = 128;
const CACHE: &str = "cues/vectors.json";
/// How many vectors are cached beyond those in use: recent topics, and the descriptions of other moments.
const SPARE_VECTORS: usize = 100;

thread_local! {
    /// A replay asks once for each prompt and tick, and must not load the model each time.
    static LOADED: Cell<Option<(Vectors, Option<Encoder>)>> = const { Cell::new(None) };
}

/// Cached vectors, oldest first, keyed by the digest of their text. Each dimension takes one byte.
#[derive(Default, Serialize, Deserialize)]
struct Vectors {
    model: String,
    known: Vec<(String, Vec<i8>)>,
}

pub fn default_folder() -> Option<PathBuf> {
    Some(store::user_cache_dir()?.join("all-MiniLM-L6-v2"))
}

/// The model's folder and weights file, or `None` if the user has neither fetched nor configured a model.
pub fn locate(project: &Project, config: &Config) -> Result<Option<(PathBuf, PathBuf)>> {
    let find = |folder: PathBuf| {
        Some((folder.clone(), WEIGHTS.iter().map(|name| folder.join(name)).find(|path| path.is_file())?))
    };
    let Some(configured) = &config.cues.model else { return Ok(default_folder().and_then(find)) };
    let in_home = configured.strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    let found = find(in_home.unwrap_or_else(|| project.path(configured)));
    found.map(Some).ok_or_else(|| {
        let folder = configured.display();
        user_error(
            format!("cues.model: {folder} contains no model.onnx, so `about` falls back to shared words"),
            "fill it with `scaffold cues fetch-model --to DIR`, or remove the setting",
        )
    })
}

/// The cosine similarity of `topic` to each description, or `None` if no model is available.
pub fn similarities(scope: &Scope, topic: &str, descriptions: &[&str]) -> Result<Option<Vec<f32>>> {
    let (project, config) = (&scope.facts.project, &scope.facts.config);
    let Some((folder, weights)) = locate(project, config)? else { return Ok(None) };
    let file = weights.metadata()?;
    let model = format!("{} {} {:?}", weights.display(), file.len(), file.modified()?);
    let (mut cache, mut encoder) = LOADED.take().filter(|(cache, _)| cache.model == model).unwrap_or_else(|| {
        let saved: Vectors = cache::load(&project.local(CACHE));
        (if saved.model == model { saved } else { Vectors { model, known: Vec::new() } }, None)
    });
    let unusable = |error: anyhow::Error| {
        user_error(
            format!("the model in {} is unusable, so `about` falls back to shared words: {error:#}", folder.display()),
            "fetch it again with `scaffold cues fetch-model`",
        )
    };
    let mut used = Vec::new();
    for text in [topic].iter().chain(descriptions) {
        let key = text::digest(text);
        let known = cache.known.iter().position(|(known, _)| *known == key).map(|index| cache.known.remove(index).1);
        let vector = match (known, &encoder) {
            (Some(vector), _) => vector,
            // Loading the model is too slow for a tool step.
            (None, _) if scope.event.tool.is_some() => return Ok(None),
            (None, Some(encoder)) => Encoder::encode(encoder, text).map_err(unusable)?,
            (None, None) => {
                encoder.insert(Encoder::load(&folder, &weights).map_err(unusable)?).encode(text).map_err(unusable)?
            }
        };
        cache.known.push((key, vector.clone()));
        used.push(vector);
    }
    if encoder.is_some() && scope.is_live {
        cache.known.drain(..cache.known.len().saturating_sub(used.len() + SPARE_VECTORS));
        cache::save(&project.local(CACHE), &cache)?;
    }
    LOADED.set(Some((cache, encoder)));
    let dot = |a: &[i8], b: &[i8]| a.iter().zip(b).map(|(a, b)| f32::from(*a) * f32::from(*b)).sum::<f32>();
    let cosine = |a: &[i8], b: &[i8]| dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(1.0);
    Ok(Some(used[1..].iter().map(|vector| cosine(&used[0], vector)).collect()))
}

struct Encoder {
    tokenizer: Tokenizer,
    model: rten::Model,
}

impl Encoder {
    fn load(folder: &Path, weights: &Path) -> Result<Self> {
        std::thread::scope(|threads| {
            let model = threads.spawn(|| rten::Model::load_file(weights));
            let tokenizer =
                Tokenizer::from_file(folder.join(TOKENIZER)).map_err(|error| anyhow!("{TOKENIZER}: {error}"));
            let model =
                model.join().map_err(|_| anyhow!("its weights are damaged"))?.map_err(|error| anyhow!("{error}"))?;
            Ok(Self { tokenizer: tokenizer?, model })
        })
    }

    /// The mean of the tokens' vectors, scaled to fill a byte.
    fn encode(&self, text: &str) -> Result<Vec<i8>> {
        let encoded = self.tokenizer.encode(text, None).map_err(|error| anyhow!("{error}"))?;
        let mut ids: Vec<i32> = encoded.token_ids().iter().map(|id| *id as i32).collect();
        if ids.len() > TOKEN_LIMIT {
            // Keep the last token, which marks the end.
            ids.drain(TOKEN_LIMIT - 1..ids.len() - 1);
        }
        let count = ids.len();
        let inputs = [("input_ids", ids), ("attention_mask", vec![1; count]), ("token_type_ids", vec![0; count])];
        let input = |(name, row)| Some((self.model.find_node(name)?, NdTensor::from_data([1, count], row).into()));
        let output = *self.model.output_ids().first().context("it has no output")?;
        let [tokens] = self
            .model
            .run_n(inputs.into_iter().filter_map(input).collect(), [output], None)
            .map_err(|error| anyhow!("{error}"))?;
        let tokens: NdTensor<f32, 3> = tokens.try_into().map_err(|error| anyhow!("{error}"))?;
        let sums: Vec<f32> =
            (0..tokens.size(2)).map(|at| (0..tokens.size(1)).map(|token| tokens[[0, token, at]]).sum()).collect();
        let largest = sums.iter().map(|sum| sum.abs()).fold(f32::MIN_POSITIVE, f32::max);
        Ok(sums.iter().map(|sum| (sum / largest * 127.0).round() as i8).collect())
    }
}

/// Downloads the files that `folder` lacks, and returns whether there were any. `progress` receives each file's name,
/// the bytes so far and the total.
pub fn fetch(folder: &Path, progress: impl Fn(&str, u64, u64)) -> Result<bool> {
    let endpoint = std::env::var("HF_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty());
    let endpoint = endpoint.as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/');
    let mut fetched = false;
    for (name, size, digest) in FILES {
        if std::fs::read(folder.join(name)).is_ok_and(|bytes| text::digest(bytes) == digest) {
            continue;
        }
        let url = format!("{endpoint}/{REPOSITORY}/resolve/main/{name}");
        let download = || -> Result<Vec<u8>> {
            let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(120)).build()?;
            let mut response = client
                .get(&url)
                .send()
                .and_then(|response| response.error_for_status())
                .map_err(reqwest::Error::without_url)?;
            let mut bytes = Vec::new();
            while bytes.len() as u64 <= size && response.by_ref().take(256 << 10).read_to_end(&mut bytes)? > 0 {
                progress(name, bytes.len() as u64, size);
            }
            ensure!(text::digest(&bytes) == digest, "it is not the expected file: its checksum differs");
            Ok(bytes)
        };
        let bytes = download().map_err(|error| {
            user_error(
                format!("cannot fetch {url}: {error:#}"),
                "try again, set a mirror in HF_ENDPOINT, or set `cues.model` to a folder that holds the model",
            )
        })?;
        sys::fs::replace(&folder.join(name), &bytes, 0o644)?;
        fetched = true;
    }
    Ok(fetched)
}
