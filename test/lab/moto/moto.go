//go:build e2e

// Package moto runs moto, a third party's imitation of the AWS APIs.
//
// It has no idempotency tokens, paging or delays, and validates little, so
// tests of those need a stand-in. It takes any access key.
package moto

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chandler-storage/chandler/test/cloud/daemon"
)

// Region is the one that [Server.EC2] acts in.
const Region = "eu-west-1"

// Server is an empty account.
type Server struct {
	// URL is the endpoint of every service.
	URL string
}

// Start runs moto until the test ends.
func Start(t testing.TB) *Server {
	t.Helper()
	bin, port := filepath.Join(daemon.Installed(t, "moto"), "conda", "bin"), daemon.FreePort(t)
	s := &Server{URL: "http://127.0.0.1:" + port}
	env := []string{"AWS_EC2_METADATA_DISABLED=true", "MOTO_EC2_LOAD_DEFAULT_AMIS=false"}
	daemon.Start(t, env, filepath.Join(bin, "python"), filepath.Join(bin, "moto_server"), "-H", "127.0.0.1", "-p", port).Await(func() error {
		_, err := s.EC2("DescribeVolumes", nil) // moto loads a service on first use, and EC2 takes seconds
		return err
	})
	return s
}

// EC2 makes a call without an SDK, and returns the reply's XML.
func (s *Server) EC2(action string, arguments url.Values) (string, error) {
	req, err := http.NewRequest(http.MethodPost, s.URL, strings.NewReader("Version=2016-11-15&Action="+action+"&"+arguments.Encode()))
	if err != nil {
		return "", err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// moto reads the region and the service from here, and checks no signature.
	req.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20200101/"+Region+"/ec2/aws4_request, SignedHeaders=host, Signature=0")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", action, resp.Status, reply)
	}
	return string(reply), err
}
