package backup

import (
	"errors"
	"strings"

	"filippo.io/age"
)

// The library's errors quote the key, which may be a private one.

// ParseRecipient reads one age recipient.
func ParseRecipient(text string) (age.Recipient, error) {
	text = strings.TrimSpace(text)
	if strings.Contains(text, "AGE-SECRET-KEY-") {
		return nil, errors.New("it is a private key; give the public one, which `age-keygen -y` prints")
	}
	recipients, err := age.ParseRecipients(strings.NewReader(text))
	if err != nil || len(recipients) != 1 {
		return nil, errors.New("it is not an age recipient; give one public key that starts with age1")
	}
	return recipients[0], nil
}

// ParseRecipients reads recipients that one file can be encrypted to.
func ParseRecipients(texts []string) ([]age.Recipient, error) {
	var recipients []age.Recipient
	for _, text := range texts {
		recipient, err := ParseRecipient(text)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, recipient)
	}
	if len(recipients) > 1 {
		if _, err := age.EncryptReader(strings.NewReader(""), recipients...); err != nil {
			return nil, err
		}
	}
	return recipients, nil
}

// ParseIdentities reads the text of an age key file.
func ParseIdentities(text string) ([]age.Identity, error) {
	identities, err := age.ParseIdentities(strings.NewReader(strings.TrimSpace(text)))
	if err != nil {
		return nil, errors.New("it is not an age identity; give the text of the key file, with its AGE-SECRET-KEY- line")
	}
	return identities, nil
}
