package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"gopkg.in/ini.v1"

	"github.com/millrace-stream/millrace/kafka"
)

func awsSource(s kafka.SASL, log *slog.Logger) (credentialSource, error) {
	keys, err := renewable(log, func() (kafka.Credentials, error) {
		if s.AWSCredentialsFile != "" {
			return awsKeysFromFile("sasl.aws-credentials-file", s.AWSCredentialsFile)
		}
		if keys, ok := awsKeys(os.Getenv); ok {
			return keys, nil
		}
		if path := os.Getenv("AWS_SHARED_CREDENTIALS_FILE"); path != "" {
			return awsKeysFromFile("AWS_SHARED_CREDENTIALS_FILE", path)
		}
		return kafka.Credentials{}, errors.New("sasl: AWS_MSK_IAM found no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, " +
			"or sasl.aws-credentials-file, or for a role give kafka.SASL a Credentials function that asks the AWS SDK")
	})
	return func(context.Context) (kafka.Credentials, error) { return keys(), nil }, err
}

// awsKeys serves the environment and the file, which share names but for case.
func awsKeys(get func(name string) string) (keys kafka.Credentials, complete bool) {
	keys = kafka.Credentials{
		AWSAccessKeyID:     get("AWS_ACCESS_KEY_ID"),
		AWSSecretAccessKey: kafka.NewSecret(get("AWS_SECRET_ACCESS_KEY")),
		AWSSessionToken:    kafka.NewSecret(get("AWS_SESSION_TOKEN")),
	}
	return keys, keys.AWSAccessKeyID != "" && !keys.AWSSecretAccessKey.IsZero()
}

func awsKeysFromFile(setting, path string) (kafka.Credentials, error) {
	data, err := readFile(setting, path)
	if err != nil {
		return kafka.Credentials{}, err
	}
	file, err := ini.LoadSources(ini.LoadOptions{InsensitiveKeys: true}, data)
	if err != nil { // it quotes the line, which may be a key
		return kafka.Credentials{}, fmt.Errorf("%s: %s is not in the format of ~/.aws/credentials", setting, path)
	}
	profile := cmp.Or(os.Getenv("AWS_PROFILE"), "default")
	keys, ok := awsKeys(func(name string) string { return file.Section(profile).Key(name).Value() })
	if !ok {
		return keys, fmt.Errorf("%s: %s has no aws_access_key_id and aws_secret_access_key under [%s]; add them, or pick another profile with AWS_PROFILE", setting, path, profile)
	}
	return keys, nil
}
