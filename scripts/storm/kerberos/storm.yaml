storm.thrift.transport: org.apache.storm.security.auth.kerberos.KerberosSaslTransportPlugin
java.security.auth.login.config: "@FOLDER@/daemons.jaas"
storm.principal.tolocal: org.apache.storm.security.auth.KerberosPrincipalToLocal
nimbus.authorizer: org.apache.storm.security.auth.authorizer.SimpleACLAuthorizer
nimbus.admins: [storm]
nimbus.supervisor.users: [storm]
nimbus.users: [root]
supervisor.authorizer: org.apache.storm.security.auth.authorizer.SupervisorSimpleACLAuthorizer
