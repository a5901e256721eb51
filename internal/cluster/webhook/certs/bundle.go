package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"slices"
	"time"
)

const (
	// organization marks a replica's certificate. Its common name is the pod's.
	organization = "reroot"
	// skew is how far an API server's clock may be from ours.
	skew = time.Hour
)

// issue makes a certificate that is its own trust anchor and can sign no other.
func issue(pod, host string, lifetime time.Duration) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{organization}, CommonName: pod},
		DNSNames:              []string{host},
		NotBefore:             time.Now().Add(-skew),
		NotAfter:              time.Now().Add(lifetime),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}

// parseBundle passes over what is no certificate, such as a placeholder.
func parseBundle(bundle []byte) []*x509.Certificate {
	var certs []*x509.Certificate
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			certs = append(certs, cert)
		}
	}
	return certs
}

func holds(bundle []*x509.Certificate, certs ...*tls.Certificate) bool {
	return !slices.ContainsFunc(certs, func(c *tls.Certificate) bool { return !slices.ContainsFunc(bundle, c.Leaf.Equal) })
}

// rebuild returns a bundle of own and of what else is still in use.
func rebuild(have []*x509.Certificate, own []*tls.Certificate, superseded func(pod string) bool) []byte {
	have = slices.DeleteFunc(have, func(c *x509.Certificate) bool {
		return time.Since(c.NotAfter) > skew || slices.Contains(c.Subject.Organization, organization) && superseded(c.Subject.CommonName)
	})
	for _, c := range own {
		have = append(have, c.Leaf)
	}
	var bundle []byte
	for _, c := range have {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Raw})...)
	}
	return bundle
}
