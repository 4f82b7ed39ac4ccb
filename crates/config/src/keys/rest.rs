//! A worker's keys for its HTTP listeners.

use super::key::Kind::{Choice, List, Number, Password, Path, Text};
use super::key::{Scope, Section, honoured, inert};

#[rustfmt::skip]
pub(super) const REST: Section = Section { title: "REST API", scope: Scope::Worker, keys: &[
    honoured("listeners", List, "http://127.0.0.1:8083", "Where the API is served, as `http://host:port` or `https://host:port`. An empty host is every interface, and port 0 any free port."),
    honoured("admin.listeners", List, "", "Where `/admin` is served in place of `listeners`. An empty value turns it off."),
    honoured("rest.monitoring.listeners", List, "", "Further listeners that serve only the probes and `/metrics`, without a login."),
    honoured("rest.advertised.host.name", Text, "", "The host in this worker's `worker_id`."),
    honoured("rest.advertised.port", Number, "", "The port in this worker's `worker_id`."),
    honoured("rest.advertised.listener", Choice(&["http", "https"]), "", "The listener that names this worker where those two keys do not."),
    honoured("rest.auth.basic.users", Password, "", "Logins as `user:password`, between commas or on lines of their own."),
    honoured("rest.auth.bearer.tokens", Password, "", "Bearer tokens, between commas or on lines of their own."),
    honoured("rest.extension.classes", List, "", "No Java class is run, so the API stays closed. Debezium's extensions are ignored, and Connect's for basic auth once `rest.auth.*` stands in for it."),
    honoured("rest.allowed.hosts", List, "", "Further host names under which a loopback listener without TLS or a login answers."),
    honoured("rest.max.request.bytes", Number, "1048576", "The size of the largest body."),
    honoured("rest.max.connections", Number, "128", "For each listener. Further clients wait, except for the probes and `/metrics`."),
    honoured("rest.read.timeout.ms", Number, "30000", "The time that a client gets for each of the TLS handshake, the headers and the body. It also ends idle connections."),
    honoured("rest.request.timeout.ms", Number, "90000", "How long a request may wait for its outcome."),
    honoured("{,admin.}listeners.https.ssl.{keystore,truststore}.location", Path, "", "A JKS, PKCS#12 or PEM file. If no key has this prefix, the worker's own `ssl.*` keys apply, as in Connect."),
    honoured("{,admin.}listeners.https.ssl.{keystore,truststore}.type", Choice(&["JKS", "PKCS12", "PEM"]), "", "The file's content decides between these."),
    honoured("{,admin.}listeners.https.ssl.{keystore.password,truststore.password,key.password}", Password, "", "The stores' passwords, and the key's if it is another."),
    honoured("{,admin.}listeners.https.ssl.{keystore.certificate.chain,truststore.certificates}", Text, "", "PEM certificates in place of a file."),
    honoured("{,admin.}listeners.https.ssl.keystore.key", Password, "", "A PEM private key in place of a file."),
    honoured("{,admin.}listeners.https.ssl.enabled.protocols", List, "", "`TLSv1.2`, `TLSv1.3` or both. Older versions are never spoken."),
    honoured("{,listeners.https.,admin.listeners.https.}ssl.client.auth", Choice(&["none", "requested", "required"]), "", "Whether clients must show a certificate that the trust store vouches for."),
    honoured("access.control.allow.origin", List, "", "The origins whose web pages may call the API. `*` is not honoured."),
    honoured("access.control.allow.methods", List, "GET,POST,HEAD", "The methods that those pages may use."),
    honoured("response.http.headers.config", List, "", "Headers for every reply, as `add Name: value` or `set Name: value`. Put a rule with commas in double quotes."),
    inert("{,admin.}listeners.https.ssl.{protocol,endpoint.identification.algorithm,keymanager.algorithm,trustmanager.algorithm}", Text, "it tunes Java's TLS, or calls between workers, of which there are none"),
    inert("rest.{host.name,port}", Text, "as in Connect 3.0 and later, `listeners` alone decides"),
    inert("{rest,listeners,admin.listeners,access.control}.<property>", Text, "the REST API has no such setting"),
]};
