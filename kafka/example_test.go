package kafka_test

import (
	"context"
	"fmt"

	"github.com/millrace-stream/millrace/kafka"
)

func ExampleSecret() {
	login := kafka.SASL{Mechanism: kafka.ScramSHA512, Username: "billing", Password: kafka.NewSecret("s3cret")}
	fmt.Println(login.Username, login.Password)
	// Output: billing [redacted]
}

type awsKeys struct{ AccessKeyID, SecretAccessKey, SessionToken string }

// awsProvider has the shape of the AWS SDK's aws.CredentialsProvider.
type awsProvider struct{}

func (awsProvider) Retrieve(context.Context) (awsKeys, error) {
	return awsKeys{"ASIAEXAMPLE", "secret", "token"}, nil
}

func ExampleSASL_credentials() {
	var provider awsProvider // with the SDK: the Credentials field of an aws.Config

	login := kafka.SASL{
		Mechanism: kafka.AWSMSKIAM,
		Credentials: func(ctx context.Context) (kafka.Credentials, error) {
			keys, err := provider.Retrieve(ctx)
			return kafka.Credentials{
				AWSAccessKeyID:     keys.AccessKeyID,
				AWSSecretAccessKey: kafka.NewSecret(keys.SecretAccessKey),
				AWSSessionToken:    kafka.NewSecret(keys.SessionToken),
			}, err
		},
	}

	keys, err := login.Credentials(context.Background())
	fmt.Println(keys.AWSAccessKeyID, keys.AWSSecretAccessKey, err)
	// Output: ASIAEXAMPLE [redacted] <nil>
}
