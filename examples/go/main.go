// Runs the pipeline letterbox on an image file, and prints the tensor's shape and mean.
package main

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	pixmillv1 "example/pixmill/v1"
)

func main() {
	address := flag.String("address", "127.0.0.1:50051", "the daemon's")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("usage: go run . [-address HOST:PORT] PHOTO")
	}
	file, err := os.ReadFile(flag.Arg(0))
	if err != nil {
		log.Fatal(err)
	}

	// This tensor has 4.9 MB, and gRPC takes only 4 MiB unless told.
	connection, err := grpc.Dial(*address, grpc.WithInsecure(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	id := fmt.Sprint("go-", time.Now().UnixNano()) // The daemon's log knows the request by this.
	ctx = metadata.AppendToOutgoingContext(ctx, "x-request-id", id)
	if token := os.Getenv("PIXMILL_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}
	response, err := pixmillv1.NewPixmillClient(connection).Run(ctx, &pixmillv1.RunRequest{
		Pipeline: "letterbox",
		Inputs: map[string]*pixmillv1.Tensor{"image": {
			Dtype:   pixmillv1.Tensor_UINT8,
			Shape:   []int64{int64(len(file))},
			Content: &pixmillv1.Tensor_Data{Data: file},
		}},
	})
	if err != nil {
		log.Fatalf("request %s: %v", id, err)
	}

	tensor := response.Outputs[0]
	data, sum := tensor.GetData(), 0.0
	for i := 0; i < len(data); i += 4 {
		sum += float64(math.Float32frombits(binary.LittleEndian.Uint32(data[i:])))
	}
	fmt.Printf("%v %v, mean %.4f\n", tensor.Dtype, tensor.Shape, sum/float64(len(data)/4))
}
