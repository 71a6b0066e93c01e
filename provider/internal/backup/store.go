// Package backup keeps snapshots of etcd in a folder or an S3 bucket. It streams
// them, so its memory does not grow with their size. It knows nothing of Talos.
package backup

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/middleware"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/s3/transfermanager"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	"gocloud.dev/blob/s3blob"

	"github.com/talos-native/pulumi-talos-native/provider/internal/dial"
	"github.com/talos-native/pulumi-talos-native/provider/internal/version"
)

const defaultRegion = "us-east-1"

// Store reads and writes snapshots.
type Store struct {
	Dial dial.Func
	// Stall ends a transfer that has moved nothing for so long. A transfer has no
	// other deadline, as its size is not known. Zero means five minutes.
	Stall time.Duration
}

func (s Store) open(ctx context.Context, folder Location) (*blob.Bucket, error) {
	if folder.url.Scheme == schemeS3 {
		return s.openS3(ctx, folder)
	}
	// A temporary file beside its target can be renamed in one step.
	return fileblob.OpenBucket(folder.directory(), &fileblob.Options{NoTempDir: true, Metadata: fileblob.MetadataDontWrite})
}

// openS3 stands in for gocloud's own opener, which takes no dialer.
func (s Store) openS3(ctx context.Context, folder Location) (*blob.Bucket, error) {
	query := folder.url.Query()
	transport := awshttp.NewBuildableClient().WithTransportOptions(func(t *http.Transport) {
		t.Proxy, t.DialContext, t.DisableKeepAlives = nil, s.Dial, true
	})
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}),
		config.WithRegion(query.Get("region")), config.WithSharedConfigProfile(query.Get("profile")))
	if err != nil {
		return nil, fmt.Errorf("read the AWS settings: %w", err)
	}
	settings.Region = cmp.Or(settings.Region, defaultRegion)

	options := &s3blob.Options{EncryptionType: types.ServerSideEncryption(query.Get("ssetype")), KMSEncryptionID: query.Get("kmskeyid")}
	client := s3.NewFromConfig(settings, func(o *s3.Options) {
		if endpoint := endpointOf(query); endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.APIOptions = append(o.APIOptions, middleware.AddUserAgentKeyValue(version.Product, version.Number))
		o.EndpointOptions.DisableHTTPS = query.Get("disable_https") == "true"
		o.UsePathStyle = usesPathStyle(query, o.BaseEndpoint != nil)
		if !sendsChecksums(query, o.BaseEndpoint != nil) {
			o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		}
	})
	bucket, err := s3blob.OpenBucket(ctx, client, folder.url.Host, options)
	if err != nil || folder.url.Path == "" {
		return bucket, err
	}
	return blob.PrefixedBucket(bucket, strings.TrimPrefix(folder.url.Path, "/")+"/"), nil
}

// tuneUpload bounds the memory of an upload to S3, and lets one that is
// abandoned remove its parts, which would be billed unseen.
func tuneUpload(bucket *blob.Bucket, as func(any) bool) {
	var client *s3.Client
	var uploader *transfermanager.Client
	if !bucket.As(&client) || !as(&uploader) {
		return
	}
	*uploader = *transfermanager.New(client, func(o *transfermanager.Options) {
		// S3 takes 10,000 parts, so 80 GB.
		o.PartSizeBytes, o.MultipartUploadThreshold, o.Concurrency = 8<<20, 8<<20, 2
		o.RequestChecksumCalculation, o.FailTimeout = client.Options().RequestChecksumCalculation, 10*time.Second
	})
}

// syncFolder makes a rename last through a power cut, where the system can.
func syncFolder(folder Location) {
	if dir, err := os.Open(folder.directory()); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
