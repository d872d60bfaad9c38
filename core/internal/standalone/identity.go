package standalone

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const serverName = "localhost"

// identity is how the server and its clients know each other. It is made once,
// and again only if its file is removed.
type identity struct {
	Token       string `json:"token"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`

	keyPair tls.Certificate
}

func loadIdentity(dir *dataDir) (*identity, error) {
	text, err := os.ReadFile(dir.file(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = newIdentity(); err == nil {
			err = dir.write(identityFile, text)
		}
	}
	if err != nil {
		return nil, err
	}
	var id identity
	if json.Unmarshal(text, &id) == nil && len(id.Token) >= 16 {
		if id.keyPair, err = tls.X509KeyPair([]byte(id.Certificate), []byte(id.Key)); err == nil {
			return &id, nil
		}
	}
	return nil, fmt.Errorf("%s is damaged; remove it to get a new token and certificate", dir.file(identityFile))
}

func newIdentity() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Clients pin this very certificate, so an expiry date could only cause an outage.
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "chandler"},
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		DNSNames:    []string{serverName},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return json.Marshal(identity{
		Token:       rand.Text(),
		Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		Key:         string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey})),
	})
}

func (id *identity) kubeconfig(url string) ([]byte, error) {
	const name = "chandler"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			name: {Server: url, TLSServerName: serverName, CertificateAuthorityData: []byte(id.Certificate)},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: id.Token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}
