package secret

import (
	"io"
	"strings"
	"testing"
)

// isolate empties the set of secrets for the rest of a test.
func isolate(t *testing.T) {
	t.Helper()
	wasRegistered, wasKnown := registered, known
	registered, known = map[string]bool{}, nil
	t.Cleanup(func() { registered, known = wasRegistered, wasKnown })
}

func TestNamesOfCredentials(t *testing.T) {
	for want, names := range map[bool]string{
		true: `PGPASSWORD DB_PASS MYSQL_PWD db.password HF_TOKEN GITHUB_PAT AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE apiKey
			clientSecret X-Api-Key Authorization REDISCLI_AUTH API_KEY_2 OPENAI_API_KEY_PROD SSH_KEY_B64 SSHPASS APIKEY
			NPM_CONFIG__AUTH GPG_PASSPHRASE SESSION_COOKIE credentials`,
		false: `PATH PWD OLDPWD LANG MAX_TOKENS TOKENIZERS_PARALLELISM PASSWORD_FILE SSH_AUTH_SOCK KEYBOARD MONKEY BYPASS
			COMPASS PUBLIC_KEY SORT_KEY eos_token prompt_cache_key FAIL_TO_PASS GIT_AUTHOR_NAME TOKEN_URL AUTH_MODE _ 7`,
	} {
		for name := range strings.FieldsSeq(names) {
			if IsCredential(name, "some-value") != want {
				t.Errorf("%s: want %v", name, want)
			}
		}
	}
	if IsCredential("DB_AUTH", "true") || IsCredential("PASS", "2") || IsCredential("TOKEN", "") {
		t.Error("a switch is taken for a credential")
	}
}

func TestCredentialsWithinAText(t *testing.T) {
	filler := strings.Repeat("a1B2", 9)
	// Each credential is between bars. The tokens are in pieces, or scanners would take them for real.
	for _, marked := range []string{
		"postgres://app:|s3cr3t-pw|@db:5432/app", "redis://:|s3cr3t-pw|@cache", "amqp://app:|p@ss:word1|@queue/",
		"https://|" + filler + "|@example.com/repo.git", "app:|s3cr3t-pw|@tcp(db:3306)/app",
		"https://example.com/data?v=1&key=|s3cr3t-pw|&x=2", "jdbc:mysql://db/app?user=app&password=|s3cr3t-pw|",
		"host=db password='|two words|' dbname=app", "Server=db;Uid=app;Pwd={|s3;cr3t-pw|};",
		"Server=db;Password=|s3cr3t-pw|;", "AccountName=a;AccountKey=|c2VjcmV0IGtleQ==|;x=y",
		"--env=PGPASSWORD=|s3cr3t-pw|", "-Ddb.password=|s3cr3t-pw|", `TOKEN="|s3cr3t-pw|" agent --fast`,
		"agent --verbose --api-key |s3cr3t-pw| --fast", `{"client_secret": "|s3cr3t-pw|"}`, "Bearer |s3cr3t-pw|",
		"curl -H 'Authorization: Bearer |s3cr3t-pw|' url", "curl -H 'X-Api-Key: |s3cr3t-pw|' url",
		"curl -u app:|s3cr3t-pw| url", "use |sk-" + filler + "| here", "|gh" + "p_" + filler + "|",
		"|AK" + "IA0123456789ABCDEF|",
		"|eyJ" + filler + ".eyJ" + filler + "." + filler + "|",
		"-----BEGIN PRIVATE" + " KEY-----\n|" + filler + "|\n-----END PRIVATE KEY-----",
	} {
		t.Run(marked, func(t *testing.T) {
			isolate(t)
			parts := strings.Split(marked, "|")
			RegisterWithin(strings.Join(parts, ""))
			got, want := Mask(strings.Join(parts, "")+" "+parts[1]), parts[0]+Masked+parts[2]+" "+Masked
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestOrdinaryTextHoldsNoCredential(t *testing.T) {
	isolate(t)
	for _, text := range []string{
		"python:3.12-slim", "registry.example.com:5000/team/image@sha256:" + strings.Repeat("0f", 32),
		"git@example.com:a/b.git", "http://localhost:8000/v1", "ssh://deploy@example.com:22/",
		"https://example.com:8443/@scope/name",
		"Use sorted(rows, key=operator.itemgetter(1)), and keep the password: it is needed.", "Basic Arithmetic",
		"Token counting rules", `TOKEN="" agent`,
		`agent --token "$TOKEN" --max-tokens 40960000 --password-file /run/secrets/db`, "TOKEN=$(cat file) agent",
		"--user 1000:1000",
		"risk-assessment-of-the-whole-portfolio", "sk-learn-is-a-library-for-learning",
		"hf_hub_download_with_long_name",
	} {
		RegisterWithin(text)
		if got := Mask(text); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestWhatAProgramMakesOfACredential(t *testing.T) {
	isolate(t)
	Register("postgres://app:p%40ss%2Fword@db")
	Register("Basic YXBwOnMzY3IzdC1wdw==")
	Register("Authorization=Bearer%20t0ken-alone")
	if got := Mask("p@ss/word s3cr3t-pw t0ken-alone"); got != Masked+" "+Masked+" "+Masked {
		t.Errorf("got %q", got)
	}
}

func TestAPlainPasswordIsMaskedOnlyInItsPlace(t *testing.T) {
	isolate(t)
	RegisterNamed("PGPASSWORD", "postgres")
	RegisterNamed("DB_PASS", "root")
	RegisterNamed("OTHER_PASS", "hunter2")
	RegisterWithin("mysql://root:root@db")
	const text = `PGPASSWORD=postgres {"DB_PASS": "root"} mysql://root:root@db hunter2; postgres runs as root`
	if got := Mask(text); got !=
		`PGPASSWORD=[secret] {"DB_PASS": "[secret]"} mysql://root:[secret]@db [secret]; postgres runs as root` {
		t.Errorf("masked: %s", got)
	}
	got, err := io.ReadAll(Reader(strings.NewReader(text)))
	if err != nil ||
		string(got) != `PGPASSWORD=******** {"DB_PASS": "****"} mysql://root:****@db *******; postgres runs as root` {
		t.Errorf("as a stream: %s, %v", got, err)
	}
	// What a plugin reads may be graded.
	got, err = io.ReadAll(Hide(strings.NewReader(text), []string{"postgres", "hunter2"}))
	if err != nil || string(got) != text {
		t.Errorf("for a plugin: %s, %v", got, err)
	}
}
