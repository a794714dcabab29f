//! restamp's limits, and those of Kubernetes that it must stay within.

/// Look-ups are serial, and a request that runs out of time is refused.
pub const MAX_SOURCES: usize = 256;

/// Each pattern is tried on every name in the namespace.
pub const MAX_PATTERNS: usize = 32;

/// A shorter digest key could be guessed along with the password that it is to protect.
pub const MIN_KEY_BYTES: usize = 16;

/// The API server refuses an object, or a pod template, whose annotations add up to more.
pub const ANNOTATION_BYTES: usize = 256 * 1024;

/// etcd takes 1.5 MiB, of which some is left for the record and the status.
pub const OBJECT_BYTES: usize = (1536 - 128) * 1024;

/// Kubewarden gives a policy 256 MiB. A request has two objects, and a review makes up to three more copies of one.
pub const PARSED_REQUEST_BYTES: usize = 80 << 20;

/// Pods may disagree on a SecretProviderClass's versions by chance, but not at so many rotations.
pub const MAX_UNSHARED_ROTATIONS: u8 = 3;

/// The record follows so many pods of a SecretProviderClass, at about 60 bytes each.
pub const MAX_MOUNTS: usize = 256;
