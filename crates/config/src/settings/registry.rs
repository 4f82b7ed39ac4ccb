use super::{Secret, TlsMaterial};

/// What all converters with a schema registry share.
#[derive(Clone, Debug)]
pub struct SubjectSettings {
    pub registry: RegistrySettings,
    pub strategy: SubjectStrategy,
    /// `auto.register.schemas`; without it a schema is only looked up.
    pub auto_register: bool,
    /// `use.latest.version`. Confluent's converters heed it only without `auto_register`.
    pub use_latest: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SubjectStrategy {
    #[default]
    TopicName,
    RecordName,
    TopicRecordName,
    /// Apicurio's `SimpleTopicIdStrategy`.
    TopicAlone,
    /// Apicurio's `RecordIdStrategy`. The subject is `namespace/name`, for group and artifact.
    RecordInGroup,
    /// Apicurio's `TopicRecordIdStrategy`, likewise.
    TopicRecordInGroup,
}

#[derive(Clone, Debug)]
pub struct RegistrySettings {
    /// At least one, each without credentials or a trailing slash.
    pub urls: Vec<String>,
    pub auth: RegistryAuth,
    /// Sent with each request.
    pub headers: Vec<(String, Secret)>,
    pub tls: TlsMaterial,
    /// False when `ssl.endpoint.identification.algorithm` is empty.
    pub verify_hostname: bool,
    /// `normalize.schemas`: ask the registry to normalise when registering and looking up.
    pub normalize: bool,
    /// `None` for Confluent's converters and API.
    pub apicurio: Option<ApicurioSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum RegistryAuth {
    #[default]
    None,
    Basic {
        user: String,
        password: Secret,
    },
    Bearer(Secret),
    OAuth(Box<ClientCredentials>),
}

/// OAuth's client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientCredentials {
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    /// Whether id and secret go in the request's form, and not in its Authorization header.
    pub in_form: bool,
    /// For the connection to `token_url`.
    pub tls: TlsMaterial,
    pub verify_hostname: bool,
}

/// The options of Apicurio's converter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApicurioSettings {
    pub api: ApicurioVersion,
    /// That of the converter which is replaced. Its schemas have their members in another order.
    pub converter: ApicurioVersion,
    /// Set if `converter` is only assumed, and the other one would write other bytes.
    pub assumption: Option<ApicurioAssumption>,
    /// Whether records name the content's id, and not the version's global id.
    pub uses_content_id: bool,
    pub id_place: SchemaIdPlace,
    /// Whether each nested record is an artifact of its own.
    pub has_references: bool,
    /// Whether an artifact that exists may get a new schema.
    pub adds_versions: bool,
    /// These three outweigh the strategy.
    pub group: Option<String>,
    pub artifact: Option<String>,
    pub version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApicurioAssumption {
    pub other_id_place: SchemaIdPlace,
    /// The key that would settle it, as the user would write it.
    pub key: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApicurioVersion {
    V2,
    V3,
}

/// Where a record has the id of its schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SchemaIdPlace {
    /// In so many bytes, after a zero byte and before the datum.
    Payload(usize),
    /// In the eight bytes of the header `id`. The header `encoding` goes with it.
    Headers { id: String, encoding: String },
}

impl SchemaIdPlace {
    /// The value of the header `encoding`.
    pub const ENCODING: &str = "BINARY";
}

impl RegistrySettings {
    pub fn id_place(&self) -> SchemaIdPlace {
        let apicurio = self.apicurio.as_ref();
        apicurio.map_or(SchemaIdPlace::Payload(4), |it| it.id_place.clone())
    }

    /// What a login depends on, but for `tls`.
    pub(super) fn secrets(&self) -> Vec<Secret> {
        let mut all = match &self.auth {
            RegistryAuth::None => Vec::new(),
            RegistryAuth::Basic { user, password } => vec![Secret::new(user), password.clone()],
            RegistryAuth::Bearer(token) => vec![token.clone()],
            RegistryAuth::OAuth(client) => {
                vec![Secret::new(&client.client_id), client.client_secret.clone()]
            }
        };
        all.extend(self.headers.iter().map(|(_, value)| value.clone()));
        all
    }
}
