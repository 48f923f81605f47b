package kafka

import "context"

// The mechanisms that [SASL] accepts.
const (
	Plain       = "PLAIN"
	ScramSHA256 = "SCRAM-SHA-256"
	ScramSHA512 = "SCRAM-SHA-512"
	OAuthBearer = "OAUTHBEARER"
	AWSMSKIAM   = "AWS_MSK_IAM"
)

// SASL says how to log in to the brokers. The zero value does not log in.
// Credentials without a mechanism, or that the mechanism has no use for, are
// refused at start.
//
// Files are read again for every authentication, so they can be renewed while
// the program runs. The line break that ends a file is not part of its secret.
type SASL struct {
	// Mechanism is one of the constants in this package, in any letter case.
	Mechanism string

	// Username, with either Password or PasswordFile, serves PLAIN and SCRAM.
	Username     string
	Password     Secret
	PasswordFile string

	// One of Token, TokenFile and OAuth serves OAUTHBEARER.
	Token     Secret
	TokenFile string
	OAuth     OAuth

	// Extensions are sent with an OAUTHBEARER token. Some services need them to
	// pick a cluster or an identity pool.
	Extensions map[string]string

	// AWSCredentialsFile serves AWS_MSK_IAM. It has the format of
	// ~/.aws/credentials, and AWS_PROFILE picks the profile. Without it the keys
	// come from AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN,
	// or else from the file that AWS_SHARED_CREDENTIALS_FILE names. No metadata
	// service is ever asked: for roles, plug the AWS SDK into Credentials.
	AWSCredentialsFile string

	// Credentials takes the place of all the credentials above, for any
	// mechanism. It is called for every authentication, from many goroutines at
	// once, so it should cache whatever is slow to get.
	Credentials func(context.Context) (Credentials, error) `json:"-" yaml:"-"`
}

// OAuth gets OAUTHBEARER tokens by the OAuth 2.0 client credentials grant. A
// token is reused for three quarters of its life.
type OAuth struct {
	// TokenURL is the identity provider's token endpoint.
	TokenURL string

	// ClientID, with either ClientSecret or ClientSecretFile, identifies the
	// program to the provider.
	ClientID         string
	ClientSecret     Secret
	ClientSecretFile string

	// Scopes are the scopes to ask for, if any.
	Scopes []string
}

// Credentials are what one authentication needs. Only the fields of the chosen
// mechanism are read.
type Credentials struct {
	// Username and Password serve PLAIN and SCRAM.
	Username string
	Password Secret

	// Token serves OAUTHBEARER.
	Token Secret

	// The AWS keys serve AWS_MSK_IAM. Long-lived keys have no session token.
	AWSAccessKeyID     string
	AWSSecretAccessKey Secret
	AWSSessionToken    Secret
}
