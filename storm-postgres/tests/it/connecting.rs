//! Passwords and TLS.

use storm_postgres::Lookup;

use super::*;

#[derive(Clone, Debug, Tuple)]
struct Session {
    ssl: bool,
}

/// Whether a connection has TLS. Each test has a view of its own.
async fn has_tls(database: &Database, view: &str) -> Result<bool> {
    let lookup = Lookup::<i32, Session>::open(database, view, "one").await?;
    Ok(lookup.get(&1).await?.unwrap().ssl)
}

async fn create_view(name: &str) -> Client {
    prepared(&format!("CREATE VIEW {name} AS SELECT 1 AS one, ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid(); GRANT SELECT ON {name} TO PUBLIC")).await
}

#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn a_password_comes_from_the_environment_and_is_never_shown() {
    // Cargo sets this variable for tests too.
    let role = format!(
        "CREATE ROLE clerk LOGIN PASSWORD '{}'",
        env!("CARGO_PKG_NAME")
    );
    create_view("for_clerks")
        .await
        .batch_execute(&role)
        .await
        .unwrap();
    let clerk =
        Database::new(url().replace("storm@", "clerk:hunter2@") + "?sslmode=disable").unwrap();
    let error = has_tls(&clerk, "for_clerks").await.unwrap_err();
    let shown = format!("{error} {error:?} {clerk:?} {:?}", clerk.store("name"));
    assert!(
        shown.contains("password authentication failed") && !shown.contains("hunter2"),
        "{shown}"
    );
    assert!(
        !has_tls(
            &clerk.clone().password_from_env("CARGO_PKG_NAME"),
            "for_clerks"
        )
        .await
        .unwrap()
    );
    assert_fails(
        has_tls(&clerk.password_from_env("NO_SUCH_VARIABLE"), "for_clerks").await,
        "NO_SUCH_VARIABLE",
    );
}

#[cfg(feature = "tls")]
#[tokio::test]
#[ignore = "needs Postgres; scripts/test runs it"]
async fn tls_checks_the_certificate() {
    create_view("for_tls").await;
    let secure = Database::new(url() + "?sslmode=require").unwrap();
    assert_fails(has_tls(&secure, "for_tls").await, "certificate");
    let authority = std::env::var("POSTGRES_DIR").unwrap() + "/ca.pem";
    assert!(has_tls(&secure.trust(authority), "for_tls").await.unwrap());
}
