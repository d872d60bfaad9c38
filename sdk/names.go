package sdk

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// NameRule is what a backend allows in a name or a tag's value. ASCII digits
// and lower-case letters are always allowed.
type NameRule struct {
	// Max is the most bytes; zero means no limit. Keep it above 20, so that
	// there is room for some of the text beside a digest.
	Max int
	// Upper allows ASCII capitals.
	Upper bool
	// Punctuation lists the other ASCII characters allowed, such as "-_". The
	// first stands in for those that are not.
	Punctuation string
}

// Fit returns text if the rule allows it. Otherwise it returns a likeness that
// ends in a digest of the text, so that different texts keep different names.
// The result for a given rule and text never changes between releases.
func (r NameRule) Fit(text string) string {
	filler := r.Punctuation[:min(len(r.Punctuation), 1)]
	var likeness strings.Builder
	for _, c := range text {
		isUpper := 'A' <= c && c <= 'Z'
		switch {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9', isUpper && r.Upper, c < 0x80 && strings.ContainsRune(r.Punctuation, c):
			likeness.WriteRune(c)
		case isUpper:
			likeness.WriteRune(c - 'A' + 'a')
		default:
			likeness.WriteString(filler)
		}
	}
	name := likeness.String()
	limit := cmp.Or(max(r.Max, 0), len(text)+20)
	if name == text && len(name) <= limit {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	suffix := filler + hex.EncodeToString(sum[:6])
	suffix = suffix[max(len(suffix)-limit, 0):]
	return name[:min(len(name), limit-len(suffix))] + suffix
}

// The keys of the tags that make up a [Stamp]. They are valid as AWS tags,
// Google Cloud labels and OpenStack metadata.
const (
	TagInstallation = "chandler-installation"
	TagVolume       = "chandler-volume"
	TagNamespace    = "chandler-namespace"
	TagClaim        = "chandler-claim"
	TagClaimUID     = "chandler-claim-uid"
)

// Stamp says whose a volume is, for a backend that can tag its volumes.
type Stamp struct {
	Installation string
	// Name is the volume's.
	Name  string
	Claim Claim
}

// Tags returns the stamp as tags, without the empty ones. Installation and Name
// are DNS labels and are kept exactly. The claim's fields are a tenant's text,
// and are made to fit values.
func (s Stamp) Tags(values NameRule) map[string]string {
	tags := map[string]string{}
	for key, value := range map[string]string{
		TagInstallation: s.Installation,
		TagVolume:       s.Name,
		TagNamespace:    values.Fit(s.Claim.Namespace),
		TagClaim:        values.Fit(s.Claim.Name),
		TagClaimUID:     values.Fit(s.Claim.UID),
	} {
		if value != "" {
			tags[key] = value
		}
	}
	return tags
}

// StampOf reads the stamp from a volume's tags. It is zero if they hold none.
func StampOf(tags map[string]string) Stamp {
	return Stamp{
		Installation: tags[TagInstallation],
		Name:         tags[TagVolume],
		Claim:        Claim{Namespace: tags[TagNamespace], Name: tags[TagClaim], UID: tags[TagClaimUID]},
	}
}
