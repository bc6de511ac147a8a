//! Sends requests from threads that know nothing of futures, and remembers which version of each object they saw.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, sync_channel};
use std::time::Duration;

use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore};
use tokio::runtime::Runtime;
use tokio::task::AbortHandle;

use super::{Options, SCHEME, failure, settings};
use crate::disk::{FileVersion, lock};
use crate::error::{Error, Result};
use crate::platform::with_slashes;

/// One command's access to S3. It costs nothing until it is used.
///
/// The version of an object that it sees first is the one that it reads from then on, or the read fails. So the header,
/// the hash and the rows are all of one version, and the objects of a listing need no further request to be compared.
pub(crate) struct Client {
    pub(in crate::disk) options: Options,
    runtime: Mutex<Option<Runtime>>,
    buckets: Mutex<HashMap<String, AmazonS3>>,
    versions: Mutex<HashMap<PathBuf, Version>>,
}

#[derive(Clone)]
pub(super) struct Version {
    pub len: u64,
    pub etag: String,
}

impl Version {
    fn of(url: &Path, object: ObjectMeta) -> Result<Self> {
        let etag =
            object.e_tag.ok_or_else(|| Error::storage(format!("the server has no ETag for {}", url.display())))?;
        Ok(Self { len: object.size, etag })
    }

    pub fn as_file_version(&self) -> FileVersion {
        FileVersion::of_object(self.len, self.etag.trim_matches('"'))
    }
}

/// A request that is under way. To drop it cancels it.
pub(super) struct Request<T> {
    answer: Receiver<Answer<T>>,
    task: AbortHandle,
}

pub(super) type Answer<T> = object_store::Result<T>;

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The bucket and the key, which may be empty.
fn split(url: &Path) -> Result<(&str, &str)> {
    let rest = url.to_str().and_then(|url| url.strip_prefix(SCHEME)).unwrap_or_default();
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
    if !bucket.starts_with(|it: char| it.is_ascii_alphanumeric()) || !bucket.chars().all(is_allowed) {
        return Err(Error::job("an S3 path must start with the name of one bucket")
            .with_hint("write s3://bucket/key; credentials and the server's address go in the AWS_* variables"));
    }
    Ok((bucket, key))
}

impl Client {
    pub(in crate::disk) fn new(options: Options) -> Self {
        Self { options, runtime: Mutex::default(), buckets: Mutex::default(), versions: Mutex::default() }
    }

    fn bucket(&self, name: &str) -> Result<AmazonS3> {
        let mut buckets = lock(&self.buckets);
        if !buckets.contains_key(name) {
            buckets.insert(name.to_owned(), settings::connect(name)?);
        }
        Ok(buckets[name].clone())
    }

    /// Starts what `request` makes of the object's bucket and key.
    pub(super) fn start<T: Send + 'static, F: Future<Output = Answer<T>> + Send + 'static>(
        &self,
        url: &Path,
        request: impl FnOnce(AmazonS3, Key) -> F,
    ) -> Result<Request<T>> {
        let spelled = with_slashes(url);
        let (bucket, key) = split(&spelled)?;
        if key.is_empty() || key.ends_with('/') {
            return Err(Error::job(format!("{} is a folder, not an object", url.display()))
                .with_hint("name an object, or use a glob such as `*.csv` to read several"));
        }
        let key =
            Key::parse(key).map_err(|cause| Error::job(format!("{} is not a valid key: {cause}", url.display())))?;
        self.spawn(request(self.bucket(bucket)?, key))
    }

    fn spawn<T: Send + 'static>(
        &self,
        request: impl Future<Output = Answer<T>> + Send + 'static,
    ) -> Result<Request<T>> {
        let mut slot = lock(&self.runtime);
        let runtime = match &mut *slot {
            Some(runtime) => runtime,
            None => {
                let built = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
                slot.insert(built.map_err(|cause| Error::storage(format!("cannot start a thread: {cause}")))?)
            }
        };
        let (sender, answer) = sync_channel(1);
        let task = runtime.spawn(async move { drop(sender.send(request.await)) }).abort_handle();
        Ok(Request { answer, task })
    }

    /// An interrupt ends the wait only if the server is slow, since a run that gets its bytes can stop at a checkpoint.
    pub(super) fn wait<T>(&self, request: Request<T>) -> Result<Answer<T>> {
        loop {
            match request.answer.recv_timeout(Duration::from_secs(2)) {
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Timeout) => self.options.interrupt.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(Error::storage("a request to S3 has no answer")),
            }
        }
    }

    /// Waits for a request to succeed. `action` completes "cannot …".
    pub(super) fn finish<T>(&self, action: &str, url: &Path, request: Request<T>) -> Result<T> {
        self.wait(request)?.map_err(|cause| failure::explain(action, url, &cause))
    }

    /// What the server says of an object now.
    pub(super) fn head(&self, url: &Path) -> Result<GetResult> {
        let request = self.start(url, |bucket, key| async move {
            match bucket.get_opts(&key, GetOptions { head: true, ..GetOptions::default() }).await {
                // The answer to HEAD has no body, and only a body says why a request is refused.
                Err(error) if matches!(failure::status(&error), Some(400..=499)) => {
                    let range = Some(GetRange::Bounded(0..1));
                    bucket.get_opts(&key, GetOptions { range, ..GetOptions::default() }).await
                }
                answer => answer,
            }
        })?;
        self.finish("open", url, request)
    }

    pub(super) fn first_seen(&self, url: &Path) -> Result<Version> {
        if let Some(version) = lock(&self.versions).get(url) {
            return Ok(version.clone());
        }
        let version = Version::of(url, self.head(url)?.meta)?;
        Ok(lock(&self.versions).entry(url.to_owned()).or_insert(version).clone())
    }

    /// Called when the command itself replaces an object.
    pub(super) fn forget(&self, url: &Path) {
        lock(&self.versions).remove(url);
    }

    pub(in crate::disk) fn version(&self, url: &Path) -> Result<FileVersion> {
        Ok(self.first_seen(url)?.as_file_version())
    }

    /// The objects in a folder whose names have this `start` and that are `wanted`, with those in its folders if the
    /// listing `is_deep`. Empty objects are left out, because that is how programs mark a folder in S3.
    pub fn list(
        &self,
        folder: &Path,
        start: &str,
        is_deep: bool,
        wanted: &mut dyn FnMut(&Path) -> bool,
    ) -> Result<Vec<PathBuf>> {
        let spelled = with_slashes(folder);
        let (name, key) = split(&spelled)?;
        let prefix =
            if key.is_empty() || key.ends_with('/') { format!("{key}{start}") } else { format!("{key}/{start}") };
        let (mut found, mut page_token) = (Vec::new(), None);
        loop {
            let (bucket, prefix, delimiter) = (self.bucket(name)?, prefix.clone(), (!is_deep).then(|| "/".into()));
            let options = PaginatedListOptions { delimiter, page_token, ..PaginatedListOptions::default() };
            let request = self.spawn(async move { bucket.list_paginated(Some(&prefix), options).await })?;
            let page = self.finish("list", folder, request)?;
            for object in page.result.objects.into_iter().filter(|object| object.size > 0) {
                let url = PathBuf::from(format!("{SCHEME}{name}/{}", object.location));
                if wanted(&url) {
                    let version = Version::of(&url, object)?;
                    lock(&self.versions).entry(url.clone()).or_insert(version);
                    found.push(url);
                }
            }
            page_token = page.page_token.filter(|token| !token.is_empty());
            if page_token.is_none() {
                return Ok(found);
            }
            self.options.interrupt.check()?;
        }
    }
}

impl Drop for Client {
    /// To wait for its threads would panic in a program that calls lkp from an asynchronous task.
    fn drop(&mut self) {
        if let Some(runtime) = lock(&self.runtime).take() {
            runtime.shutdown_background();
        }
    }
}
